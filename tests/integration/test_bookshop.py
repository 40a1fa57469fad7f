"""The example app, profiled as docs/slow-requests.md does."""
import re
import shlex

import pytest

import bookshop
from estimates import assert_at_least, assert_at_most, assert_usually
from lab import WORKLOADS, wait_for
from support import rubies
from support.profiles import Profile

pytestmark = pytest.mark.statistical

DENSE = ("--overhead-target", "off", "--rate", "997")
BUGS = {
    "an N+1": r"N\+1 queries: .* at app/views/books/index\.html\.erb:5\b",
    "a slow call": r"Slow calls: .* at app/models/carrier\.rb:10\b",
    "a regexp": r"app/models/review\.rb:10 .*Regexp#match\?",
    "exceptions": r"Raising exceptions: .* at app/models/warehouse\.rb:28\b",
    "a starved pool": r"Starved connection pool: .* at app/",
}
# Each of these files runs for one endpoint alone.
ENDPOINTS = {
    "BooksController#index": ("books_controller.rb", "index.html.erb"),
    "ShippingController#show": ("shipping_controller.rb", "carrier.rb"),
    "ReviewsController#index": ("reviews_controller.rb", "review.rb"),
    "StockController#index": ("stock_controller.rb", "warehouse.rb"),
    "OrdersController#create": ("orders_controller.rb", "payment.rb"),
}
IN_REQUEST = "Puma::Request#handle_request"
COUNTING = 'SELECT COUNT(*) FROM "reviews" WHERE "reviews"."book_id" = ? AND (stars >= ?)'


def record(lab, pid, *options):
    summary = lab.run("record", "-p", pid, "-o", lab.output, *options).stderr
    return summary, Profile(lab.output)


def assert_names_all_five_bugs(lab, summary):
    unwrapped = summary.replace("\n  at ", " at ")
    print(summary)  # shown if the test fails
    for finding in BUGS.values():
        assert_usually(re.search(finding, unwrapped))  # waits for a CPU can push one off the screen
    commands = re.findall(r"\$ rbprof-bpf (report .*)", summary)
    assert commands and all(lab.run(*shlex.split(command)).stdout for command in commands)


def assert_no_sample_has_a_wrong_endpoint(profile):
    owners = {file: endpoint for endpoint, files in ENDPOINTS.items() for file in files}
    proven = set()
    for sample in profile.samples:
        endpoint = sample.labels.get("trace endpoint")
        files = {frame.file.rpartition("/")[2] for frame in sample.stack if "/bookshop/app/" in frame.file}
        truth = {owners[file] for file in files & owners.keys()}
        proven |= truth
        if truth:
            assert {endpoint} == truth, sample
        elif IN_REQUEST not in sample.names and "Unknown Frame" not in sample.names:
            assert endpoint is None, sample
    assert proven == ENDPOINTS.keys() == set(profile.by("trace endpoint", "wall-time")) - {None}


def share_without_endpoint(profile, kind):
    return profile.by("trace endpoint", kind, IN_REQUEST)[None] / profile.total(kind, IN_REQUEST)


def test_one_recording_names_the_five_bugs_and_the_endpoint_of_99_percent_of_each_request(lab):
    with bookshop.running(lab) as puma:
        summary, profile = record(lab, puma, "-d", "10s", "--sql", *DENSE)
    assert_names_all_five_bugs(lab, summary)
    assert_no_sample_has_a_wrong_endpoint(profile)
    assert_at_most(share_without_endpoint(profile, "cpu-samples"), 0.01)
    assert_at_most(share_without_endpoint(profile, "wall-time"), 0.01)
    assert_at_least(profile.by("sql", "wait-count", "ActiveRecord::Calculations#count")[COUNTING], 50)


@pytest.mark.slow
@pytest.mark.parametrize("rails", ["debian", "8"])
def test_30_seconds_with_no_options_name_the_five_bugs(lab, rails):
    if rails == "8":
        lab.env["GEM_PATH"] = f"{bookshop.rails_8()}:"
    with bookshop.running(lab, bookshop.RAILS_8_RUBY if rails == "8" else rubies.SYSTEM) as puma:
        summary, profile = record(lab, puma, "-d", "30s")
    assert_names_all_five_bugs(lab, summary)
    assert ("YJIT is on" if rails == "8" else "No JIT is on") in summary
    assert_no_sample_has_a_wrong_endpoint(profile)
    assert_at_most(share_without_endpoint(profile, "wall-time"), 0.01)


@pytest.mark.slow
def test_sidekiqs_jobs_on_rails_8_have_their_names_and_statements_and_its_poll_is_idle(lab):
    redis = lab.folder / "redis.sock"
    lab.spawn(["redis-server", "--port", "0", "--unixsocket", redis, "--save", ""])
    wait_for("Redis", lambda: bookshop.accepts(redis))
    gems = bookshop.rails_8()
    with bookshop.services(lab) as variables:
        lab.env.update(variables, GEM_PATH=f"{gems}:", REDIS_URL=f"unix://{redis}", RAILS_ENV="production")
        sidekiq = lab.start([*rubies.command(bookshop.RAILS_8_RUBY), gems / "bin/sidekiq", "--concurrency", "4",
                             "--require", WORKLOADS / "rails/jobs.rb"])
        summary, profile = record(lab, sidekiq.pid, "-d", "10s", "--sql")
        sidekiq.kill()

    assert "Starved connection pool" not in summary, "Sidekiq's scheduler sleeps in a stack of the connection_pool gem"
    assert "YJIT is on" in summary and "RateJob" in summary and "app/models/carrier.rb:10" in summary
    assert set(profile.by("trace endpoint", "wall-time", "Carrier.rate")) == {"RateJob"}
    assert set(profile.by("trace endpoint", "wall-time", "ModerationJob#perform")) == {"ModerationJob"}
    assert 'SELECT "reviews".* FROM "reviews" WHERE "reviews"."book_id" = ?' in profile.by("sql", "wall-time")

    poll = "Sidekiq::BasicFetch#retrieve_work"
    lab.run("report", lab.output, "--no-idle", "-o", lab.folder / "busy.pb.gz")
    busy = Profile(lab.folder / "busy.pb.gz")
    assert busy.total("wall-time", "Carrier.rate") == profile.total("wall-time", "Carrier.rate")
    assert busy.total("wall-time", poll) < 0.1 * profile.total("wall-time", poll)
