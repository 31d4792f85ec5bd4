std = "lua51"
read_globals = { "tl", "arg", "help" }
max_line_length = 120
