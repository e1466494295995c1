"""Did one author write these two texts?"""
