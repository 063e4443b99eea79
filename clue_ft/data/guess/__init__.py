"""All guessing about a user's own file: its layout, header, columns and kind of answer. Official files get none."""
