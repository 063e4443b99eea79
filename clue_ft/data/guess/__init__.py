"""All guessing about a user's file: its layout, header, columns and kind of answer. Parsing is in `data.io`."""
