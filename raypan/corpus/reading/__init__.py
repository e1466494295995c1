"""Users' files as rows and texts: tables, text files, archives and folders."""
