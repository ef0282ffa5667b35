"""Any table of numbers, text and dates: a user's file, or a plugin's."""
