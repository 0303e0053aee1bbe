"""Programs that use only torch. The checkers must reject exactly the lines that end in `# error`.

Their `test_*` functions are also run, with `assert_type` checking the value that really arrives.
"""
