"""Search among accounts: which known accounts write like each new one."""
