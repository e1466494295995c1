"""Between which paragraphs of a document does the author change?"""
