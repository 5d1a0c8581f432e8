import pytest

# A JVM that runs small jobs for a few minutes should compile once, quickly. It also need not verify
# Spark's classes, nor collect garbage each time that a few more of them are loaded.
QUICK_JVM = {
    "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC "
    "-XX:+UnlockDiagnosticVMOptions -XX:-BytecodeVerificationRemote -XX:MetaspaceSize=256m"
}
# How the names begin of the slowest tests that need no server. `make test` leaves them to
# `make test-servers`, and keeps another case of each, or a test of the same code.
THOROUGH = (
    "test_a_bad_row_stops_the_run_until_its_file_is_mended_removed_or_skipped[spark",
    "test_a_column_of_no_type_gives_what_nulls_of_any_type_give",
    "test_a_corrupt_forest_is_rebuilt[spark",
    "test_a_file_then_a_glob_then_their_folder_count_each_file_once[spark",
    "test_a_kill_at_any_step_changes_no_snapshot[dsm-mfi",
    "test_a_kill_at_any_step_changes_no_snapshot[exact-False",
    "test_a_kill_at_any_step_changes_no_snapshot[sliding",
    "test_a_kill_at_any_step_changes_no_snapshot[suffixminer",
    "test_a_kill_at_any_step_of_the_migration_loses_nothing",
    "test_a_last_line_counts_and_is_taken_back_if_it_goes_on[spark",
    "test_a_refused_file_changes_nothing_and_is_read_once_mended[spark",
    "test_a_scope_is_mined_like_its_transactions_alone",
    "test_a_sliding_state_stays_small",
    "test_a_table_that_grows_is_read_on_under_its_header[spark",
    "test_an_idle_job_notices[spark",
    "test_event_time_gives_one_answer_however_rows_are_cut_into_windows",
    "test_every_snapshot_is_within_epsilon[all",
    "test_every_snapshot_is_within_epsilon[maximal-dsm-mfi",
    "test_kernels_are_cached_until_code_that_they_call_changes",
    "test_kernels_run_where_no_cache_can_be_written",
    "test_keys_that_return_and_portions_that_expire_are_taken_back[6d",
    "test_keys_that_return_are_grouped_as_in_one_batch",
    "test_rules_equal_mllibs_on_groceries",
    "test_skipped_rows_are_counted_and_kept[spark",
    "test_spark_gives_the_same_values",
    "test_the_job_keeps_a_lattice_across_runs_corrections_and_forgetting[spark",
    "test_the_rabbit_night_light_rose_most_in_online_retail",
    "test_too_many_itemsets_are_refused_and_the_window_is_kept[spark",
    "test_whatever_a_writer_does_the_snapshot_is_that_of_what_it_wrote",
)


@pytest.fixture(scope="session")
def spark():
    """The one Spark session of the test run, set up as `mfi run` sets up its own."""
    from mfi_core.spark.session import session

    shared = session("local[2]", {"spark.driver.memory": "2g", **QUICK_JVM})
    yield shared
    shared.stop()


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if item.name.startswith(THOROUGH):
            item.add_marker(pytest.mark.thorough)
        if "spark" in item.fixturenames:
            item.add_marker(pytest.mark.spark)
        if item.get_closest_marker("spark"):  # one process runs them all, so they share one JVM
            item.add_marker(pytest.mark.xdist_group("spark"))


@pytest.fixture(params=["threads", pytest.param("spark", marks=pytest.mark.spark)])
def runner_options(request):
    """The options that make `mfi run` take each runner in turn."""
    if request.param == "threads":
        return []
    request.getfixturevalue("spark")
    return ["--master=local[2]"]  # in this process, `mfi run` borrows that session
