"""Cost by the file being loaded: on known stacks, and under the real RubyGems, Bundler, Zeitwerk and Bootsnap."""
import re

import pytest

from oracle import UNTHROTTLED
from reports import MS, document, write
from support import rubies
from support.packages import gem_folder
from support.profiles import Frame

TOP = "<top (required)>"
MAIN = Frame("<main>", "/app/boot.rb", 1)
REQUIRE, EVAL = (Frame(name, "/usr/lib/libruby.so.3.4", 0) for name in ("Kernel#require", "Kernel#eval"))
PATCH = Frame("Kernel#require", "/gems/bootsnap-1.18.0/lib/kernel_require.rb", 12)
SEARCH = Frame("Bootsnap::Cache#find", "/gems/bootsnap-1.18.0/lib/cache.rb", 40)
SHOP = [MAIN, PATCH, REQUIRE, Frame(TOP, "/app/shop.rb", 2)]
MAIL = [*SHOP, PATCH, REQUIRE, Frame("<main>", "/gems/mail-2.8.0/lib/mail.rb", 3)]
STACKS = [
    ([MAIN], 1),
    (SHOP, 2),
    ([*SHOP, EVAL, Frame(TOP, "/app/settings.conf", 1), EVAL, Frame("<main>", "/app/config.ru", 1)], 4),
    ([*SHOP, PATCH, SEARCH], 8),
    (MAIL, 16),
    ([*MAIL, PATCH, SEARCH], 32),
    ([*MAIL, PATCH, REQUIRE, Frame("<loading>", "/gems/mail-2.8.0/lib/parser.rb", 0)], 64),
    ([*SHOP, Frame("Truncated Frames", "", 0), Frame("Cart#total", "/app/cart.rb", 5)], 128),
]


@pytest.fixture
def desk(unprivileged_lab):
    write(unprivileged_lab.output, [(stack, (0, cost * MS), {}) for stack, cost in STACKS])
    return unprivileged_lab


def groups(lab, key, *flags):
    return {group["name"]: group["total"] for group in document(lab, lab.output, "--group-by", key, *flags)["groups"]}


def tree(lab, *flags):
    """Each row's self and total in ms, and its indented name."""
    text = lab.run("report", lab.output, "--format", "requires", "--type", "wall", *flags).stdout
    rows = re.findall(r"^ +(\d+)\S* +\S+% +(\d+)\S* +\S+%  (.*)$", text, re.M)
    return [(int(own), int(total), name) for own, total, name in rows]


@pytest.mark.parametrize("flags", [[], ["--app"]])
def test_a_sample_goes_to_the_innermost_file_and_not_to_an_eval_or_past_a_gap(desk, flags):
    assert groups(desk, "required file", "--type", "wall", *flags) == {
        "(none)": MS, "/app/shop.rb": 14 * MS, "/gems/mail-2.8.0/lib/mail.rb": 48 * MS,
        "/gems/mail-2.8.0/lib/parser.rb": 64 * MS, "Truncated Frames": 128 * MS}


def test_the_tree_has_self_and_total_with_the_largest_first(desk):
    rest = (1, 1, "(no file being loaded)")
    start = [(14, 254, "shop.rb"), (128, 128, "  Truncated Frames")]
    assert tree(desk) == [*start, (48, 112, "  mail/lib/mail.rb"), (64, 64, "    mail/lib/parser.rb"), rest]
    assert tree(desk, "--app") == [*start, (112, 112, "  mail/lib/mail.rb"), rest]
    assert tree(desk, "-n", 2) == [*start, rest]


def test_a_gem_is_charged_for_loading_its_files_and_the_loader_is_not(desk):
    assert groups(desk, "gem", "--type", "wall") == {"(app)": 143 * MS, "mail": 112 * MS}


BOOT = """
def burn
  stop = Process.clock_gettime(Process::CLOCK_THREAD_CPUTIME_ID) + 0.04
  nil while Process.clock_gettime(Process::CLOCK_THREAD_CPUTIME_ID) < stop
end
require "bundler/setup"
if ENV["BOOTSNAP"]
  require "bootsnap"
  Bootsnap.setup(cache_dir: "#{__dir__}/cache")
end
Bundler.require
loader = Zeitwerk::Loader.new
loader.push_dir("#{__dir__}/models")
loader.setup
require_relative "relative"
load "#{__dir__}/loaded.rb"
"""
HEAVY = "gems/heavy-1.0"
BURNERS = {
    f"{HEAVY}/lib/heavy.rb": 'require "heavy/part"\nrequire "heavy/long"', f"{HEAVY}/lib/heavy/part.rb": "",
    "relative.rb": "Cart", "models/cart.rb": "class Cart; end", "loaded.rb": "",
}


def write_app(lab, gems):
    """Each of BURNERS works in a method of its own name. The gem's long.rb takes long to compile."""
    files = {
        "boot.rb": BOOT,
        "Gemfile": "".join(f'gem "{name}"\n' for name in (*gems, "heavy")),
        "specifications/heavy-1.0.gemspec": 'Gem::Specification.new { |s| s.name = "heavy"; s.version = "1.0" }',
        f"{HEAVY}/lib/heavy/long.rb": "".join(f"def m{n}(a) = a.map {{ |b| [b, {n}] }}\n" for n in range(10_000)),
        **{path: f"def in_{number} = burn\nin_{number}\n{rest}" for number, (path, rest) in enumerate(BURNERS.items())},
    }
    for path, text in files.items():
        (lab.folder / path).parent.mkdir(parents=True, exist_ok=True)
        (lab.folder / path).write_text(text)
    lab.env["GEM_PATH"] = ":".join(map(str, [lab.folder, *(gem_folder(*gem) for gem in gems.items())]))


@pytest.mark.parametrize("variant, bootsnap", [(rubies.SYSTEM, True), ("3.3.6", False), ("4.0.6", False)])
def test_each_way_to_load_a_file_charges_that_file(lab, variant, bootsnap):
    write_app(lab, {"zeitwerk": "2.6.18", **({"bootsnap": "1.18.6"} if bootsnap else {})})
    lab.env.update({"BOOTSNAP": "1"} if bootsnap else {})
    lab.record(*UNTHROTTLED, "-r", 997, "--", *rubies.command(variant), "boot.rb")

    for number, path in enumerate(BURNERS):
        assert set(groups(lab, "required file", "--focus", f"#in_{number}$")) - {"Unknown Frame"} == {
            f"{lab.folder}/{path}"}
    nested = lab.run("report", lab.output, "--format", "requires", "--focus", "#in_[13]$").stdout
    assert re.search(r"%  heavy/lib/heavy.rb\n.*%    heavy/lib/heavy/part.rb\n", nested)
    assert re.search(r"%  relative.rb\n.*%    cart.rb\n", nested)

    # Outside its own frames, long.rb is compiled under the `require` in heavy.rb, which Ruby 3.1 does not tell apart.
    loading = ("--focus", "heavy-1.0/lib/", "--ignore", "#in_")
    assert set(groups(lab, "gem", *loading)) - {"msgpack"} == {"heavy"}
    if not bootsnap:
        assert f"{lab.folder}/{HEAVY}/lib/heavy/long.rb" in groups(lab, "required file", "--focus", "<loading>")
