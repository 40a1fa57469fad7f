"""--sql, with Active Record and real databases."""
import contextlib
import gzip
import json
import os

import pytest

import bookshop
from estimates import assert_usually
from lab import WORKLOADS, wait_for
from stage import Puppet, Recording
from support import packages, rubies, tracers

pytest_plugins = ["fleet"]
pytestmark = pytest.mark.statistical

LOAD_QUERIES = f"require '{WORKLOADS}/rails/queries'"
SECRETS = (b"s3cret", b"424242")
POSTGRESQL = {
    "prepared": 'SELECT "accounts".* FROM "accounts" WHERE "accounts"."email" = ? LIMIT ?',
    "unprepared": 'SELECT "accounts".* FROM "accounts" WHERE "accounts"."email" = ? LIMIT ?',
    "listed": 'SELECT COUNT(*) FROM "accounts" WHERE "accounts"."email" IN (?)',
    "tagged": 'SELECT "accounts".* FROM "accounts" WHERE (email = ?)',
    "quoted": "SELECT pg_sleep(?), ? AS a, ? AS b",
    "escaped": "SELECT pg_sleep(?), …",
    "long": "SELECT pg_sleep(?) AS a, …",
    "binary": "SELECT pg_sleep(?) AS a, ? AS b",
    "shift_jis": "SELECT pg_sleep(?) AS a, ? AS b, ? AS c",
}
MYSQL = {method: text.replace('"', "`").replace("pg_sleep", "SLEEP") for method, text in POSTGRESQL.items()}
SQLITE = {method: text.replace("pg_sleep", "SLEEP") for method, text in POSTGRESQL.items()}


@contextlib.contextmanager
def database(lab, adapter):
    """Starts a server, and names it in the lab's environment."""
    if adapter == "sqlite3":
        lab.env["DATABASE_URL"] = "sqlite3::memory:"
        yield
        return
    if adapter == "postgresql":
        with bookshop.services(lab) as variables:
            lab.env.update(variables)
            yield
        return
    path = lab.folder / "mysql.sock"
    (lab.folder / "data/shop").mkdir(parents=True)
    lab.spawn(["/usr/sbin/mariadbd", "--no-defaults", f"--datadir={lab.folder}/data", f"--socket={path}", "--user=root",
               "--skip-networking", "--skip-grant-tables", "--skip-innodb", "--default-storage-engine=memory"])
    wait_for("MariaDB", lambda: bookshop.accepts(path))
    prepares = "&prepared_statements=true" if adapter == "mysql2" else ""
    lab.env["DATABASE_URL"] = f"{adapter}://root@localhost/shop?socket={path}{prepares}"
    yield


def assert_no_secret_in(*paths):
    assert paths
    for path in paths:
        stored = path.read_bytes()
        plain = gzip.decompress(stored) if path.suffix == ".gz" else stored
        assert not any(secret in plain for secret in SECRETS), path


def record_queries(lab, ruby, *options, code="Queries.run_all"):
    recording = Recording(lab, "-p", ruby.pid, "--collect", "cpu,wall", *options)
    ruby.ask(code)
    profile = recording.stop()
    assert_no_secret_in(lab.output, lab.stats_file, recording.log)
    return profile


def assert_statements(profile, expected):
    for method, statement in expected.items():
        seen = {sample.labels.get("sql") for sample in profile.having("wall-time", f"Queries.{method}")
                if sample.labels["state"] in ("network", "sleeping")}
        assert seen <= {statement}, method
        assert_usually(seen)  # a client that is off the CPU while the server sleeps has nothing left to wait for
    assert set(profile.by("sql", "wall-time", "Queries.outside_any_statement")) == {None}
    assert set(profile.by("sql", "cpu-time")) <= {None}


@pytest.mark.parametrize("adapter, expected", [("postgresql", POSTGRESQL), ("sqlite3", SQLITE),
                                               pytest.param("mysql2", MYSQL, marks=pytest.mark.slow)],
                         ids=["pg", "sqlite3", "mysql2"])
def test_waits_for_a_database_have_their_statement_without_its_data_and_only_when_asked(lab, adapter, expected):
    with database(lab, adapter):
        ruby = Puppet(lab)
        ruby.ask(LOAD_QUERIES)
        assert_statements(record_queries(lab, ruby, "--sql", "--timeline"), expected)
        assert set(record_queries(lab, ruby).by("sql", "wall-time")) == {None}


def test_the_agents_config_asks_for_statements_and_a_snapshot_shows_one(fleet):
    ruby = fleet.ruby(DATABASE_URL="sqlite3::memory:")
    ruby.ask(LOAD_QUERIES)
    agent = fleet.agent("--overhead-target", "off", "--rate", 997, "--config", fleet.config("sql: true\n"))
    ruby.ask("Queries.run_all")
    agent.stop()
    assert_no_secret_in(*fleet.files(), agent.log_file)
    [profile] = fleet.profiles()
    assert_statements(profile, SQLITE)

    def snapshot():
        return fleet.lab.run("snapshot", "-p", ruby.pid, "--sql", "--json", prefix=fleet.prefix).stdout
    ruby.tell("""DATABASE.execute("SELECT SLEEP(424242), 's3cret' AS a")""")
    wait_for("the statement", lambda: json.dumps("SELECT SLEEP(?), ? AS a") in snapshot())


def test_a_statement_in_utf_16_is_left_out_whole(lab):
    lab.env["DATABASE_URL"] = "sqlite3::memory:"
    ruby = Puppet(lab)
    ruby.ask(LOAD_QUERIES)
    profile = record_queries(lab, ruby, "--sql", code="Queries.utf16")
    assert set(profile.by("sql", "wall-time")) == {None, "…"}


def test_a_users_rule_for_the_label_sql_loses_its_literals_too(lab):
    rules = lab.folder / "rules.yaml"
    rules.write_text("rules:\n"
                     "  - {method: 'Object#query', label: SQL, only: waits, value: 'postgres: {text}'}\n"
                     "  - {method: 'Object#bare', label: sql, only: waits, value: '{text}'}\n")
    ruby = Puppet(lab)
    ruby.ask("def query(text) = sleep(0.03); def bare(text) = sleep(0.03)")
    profile = record_queries(lab, ruby, "--label-rules", rules,
                             code="""text = %(SELECT "a" FROM b WHERE c = 's3cret'); query(text); bare(text)""")
    assert set(profile.by("sql", "wall-time")) == {None, 'SELECT "a" FROM b WHERE c = ?', "…"}


def test_sql_is_refused_without_label_rules(unprivileged_lab):
    refusal = unprivileged_lab.run("record", "--sql", "--label-rules", "off", "-p", os.getpid(), status=125).stderr
    assert "--sql is a label rule" in refusal


@pytest.mark.slow
@pytest.mark.parametrize("version, adapter", [("7.0.10", "postgresql"), ("7.1.6", "postgresql"), ("7.1.6", "trilogy"),
                                              ("7.2.3", "postgresql"), ("8.0.5", "postgresql"),
                                              ("8.1.3", "postgresql"), ("8.1.3", "trilogy")])
def test_statements_are_read_from_later_releases_of_active_record_under_yjit(lab, version, adapter):
    trilogy = packages.conda_gems(bookshop.RAILS_8_RUBY, "trilogy-2.9.0", "trilogy:2.9.0")
    code = [tracers.library_of(f"{gem}:{version}") for gem in ("activerecord", "activemodel", "activesupport")]
    with database(lab, adapter):
        lab.env.update(GEM_PATH=f"{bookshop.rails_8()}:{trilogy}:", RUBYLIB=os.pathsep.join(map(str, code)))
        ruby = Puppet(lab, command=lab.ruby("puppet.rb", rubies.eager(f"{bookshop.RAILS_8_RUBY} --yjit")))
        ruby.ask(LOAD_QUERIES)
        assert ruby.ask("ActiveRecord.version.to_s") == version
        assert_statements(record_queries(lab, ruby, "--sql"), POSTGRESQL if adapter == "postgresql" else MYSQL)
