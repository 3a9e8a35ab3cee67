from dclassify.io.values.text import read_levels as read_levels
from dclassify.io.values.text import tidy as tidy
