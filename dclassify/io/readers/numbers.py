from dclassify.io.values.numbers import read_numbers as read_numbers
