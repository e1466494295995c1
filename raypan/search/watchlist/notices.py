"""What a nightly search and `forget` tell the user."""

from raypan.utils.notices import Code


class WatchCode(Code):
    """Notices about a watch list. They have no subject."""

    RESTARTED = (
        "{count:#account} had to be embedded again, without {posts:#earlier post} whose tables are"
        " gone. Put those back in the inbox to have them count again"
    )
    STALE = (
        "for {count:#account}, the earlier version of an edited post still counts beside the new"
        " one, because the tables of their other posts are gone. It is a tenth of the posts at most"
    )
    NOT_UPGRADED = (
        "the inbox no longer has {count:#table} that an earlier raypan read, such as {name}. Put"
        " them back to have new known accounts searched for among their accounts"
    )
    FORGOTTEN = "left out {count:#row} of accounts that were forgotten"
    NEVER_RAISED = (
        "{file}: {count:#pair} had never been raised, such as {id!r} with {candidate!r}. Check the"
        " names"
    )
    PAGE_INSIDE = "pyarrow will take {page} for a batch of {out}, unless its name begins with _"
    NOT_HELD = "found nothing of {count:#id}, such as {id!r}"
    NOT_OURS = "{file} holds {id!r}, and was left as it is: {reason}"
