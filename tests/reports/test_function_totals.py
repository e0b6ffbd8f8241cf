"""What a table of functions does to the figures, the verdict and the merge of shards."""

from dataclasses import replace

from support.sample_results import certified_result, kernel_source, library_source

from poolcert.conformance.runner.merge_shards import merge
from poolcert.reports.coverage_claims import coverage_claim
from poolcert.reports.coverage_formats import lcov
from poolcert.reports.record import Function, Line, SourceFile
from poolcert.reports.totals import file_totals, functions_of


def judged(source, fail_under):
    (result,) = merge([certified_result(coverage=[source])], fail_under)
    return result


def test_only_entered_functions_count():
    result = judged(library_source(), 100)
    assert coverage_claim(result) == "100% of branches, 1 function never entered"
    assert result.verdict == "certified"


def test_a_stored_file_without_a_table_keeps_its_figures():
    result = judged(replace(library_source(), functions=[]), 100)
    assert (coverage_claim(result), result.verdict) == ("50% of branches", "failed")
    assert file_totals(kernel_source()).lines == 7


def test_a_required_function_counts_and_must_be_entered():
    source = library_source()
    source.functions[1].required = True
    result = judged(source, 10)
    assert coverage_claim(result) == "50% of branches, 1 function never entered"
    assert result.reasons == ["--fail-under was given, but pool.c:max_pool was never entered"]


def test_without_branches_lines_are_the_figure():
    result = judged(SourceFile("a.c", [Line(1, 1), Line(2, 0)]), 60)
    assert coverage_claim(result) == "no branches, 50% of lines"
    assert "1 of 2 lines ran, which is below" in result.reasons[0]


def test_a_line_belongs_to_its_innermost_function():
    functions = [Function("outer", 1, 1, 4, 1), Function("inner", 2, 2, 3)]
    source = SourceFile("a", [Line(1, 1), Line(3, 0), Line(4, 0)], functions=functions)
    assert [own.lines for *_, own in functions_of(source)] == [2, 1]
    assert file_totals(source).lines == 2


def test_a_function_that_one_shard_entered_counts_in_the_whole():
    other = library_source(max_calls=2)
    other.functions[1].name = "pool::max_pool"  # as gcov has it, where the first never compiled it
    shards = [
        certified_result(coverage=[source], shard=[number, 2])
        for number, source in enumerate([library_source(), other], 1)
    ]
    (whole,) = merge(shards)
    assert [one.calls for one in whole.coverage[0].functions] == [246_912, 2]
    assert coverage_claim(whole) == "75% of branches"


def test_lcov_keeps_every_function():
    records = set(lcov(certified_result(coverage=[library_source()])).decode().splitlines())
    assert {"FN:4,max_pool", "FNDA:0,max_pool", "FNH:1", "DA:5,0", "BRF:4"} <= records
