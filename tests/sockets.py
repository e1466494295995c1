"""The sockets of a process and its descendants."""

import ipaddress
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from threading import Event, Thread

import psutil


@dataclass
class Sockets:
    family: set = field(default_factory=set)
    listening: set = field(default_factory=set)
    peers: set = field(default_factory=set)

    def look(self, pid):
        with suppress(psutil.NoSuchProcess):
            root = psutil.Process(pid)
            self.family |= {root, *root.children(recursive=True)}
        pids = {each.pid for each in self.family}
        for socket in psutil.net_connections("tcp"):
            if socket.pid in pids and socket.status == psutil.CONN_LISTEN:
                self.listening.add(socket.laddr)
            elif socket.pid in pids and socket.raddr:
                self.peers.add(socket.raddr)

    def beyond_loopback(self):
        addresses = {ipaddress.ip_address(each.ip): each for each in self.listening | self.peers}
        plain = {getattr(ip, "ipv4_mapped", None) or ip: each for ip, each in addresses.items()}
        return [each for ip, each in plain.items() if not ip.is_loopback]


@contextmanager
def watching(pid):
    found, done = Sockets(), Event()

    def watch():
        while not done.wait(1):
            found.look(pid)

    thread = Thread(target=watch)
    thread.start()
    try:
        yield found
    finally:
        done.set()
        thread.join()
