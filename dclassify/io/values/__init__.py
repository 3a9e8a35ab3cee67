"""Text as values: numbers, dates and words in the spellings that people and programs use."""
