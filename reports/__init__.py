"""What is shown: the result record and its writers.

record         the result of certifying one backend
store          write_result, read_results, check_out_dir, ReportError
pages          write_site
benchmark      the record of a benchmark; benchmark_page and benchmark_terminal show it
terminal       print_result
finding_text   finding_text
totals         branch_totals

Nothing is imported here, so that a worker or a pytest run pays only for the module that it uses.
"""
