"""How quickly the HTML page answers, on a profile of 100,000 distinct stacks."""
import time
from statistics import median

from lab import Lab
from reports import write
from support import sketch
from support.browser import Browser

_STACKS = 100_000

# Each step is timed from its event until the browser has drawn the next frame. Its second half is not timed, and
# undoes the first.
_HELPERS = """
    const get = (id) => document.getElementById(id);
    const set = (id, event, change) => Object.assign(get(id), change).dispatchEvent(new Event(event));
    const zoom = () => {
        const {left, top} = get('canvas').getBoundingClientRect();
        get('canvas').dispatchEvent(new MouseEvent('click', {clientX: left + 5, clientY: top + 170}));
        if (get('reset').disabled) throw new Error('the click did not zoom');
    };
"""
_STEPS = {
    "zoom": ("zoom()", "get('reset').click()"),
    "search": ("set('search', 'input', {value: 'step_19'})", "set('search', 'input', {value: ''})"),
    "filter by thread": ("set('value', 'change', {value: '=worker 1'})", "set('value', 'change', {value: ''})"),
    "group by thread": ("set('group', 'change', {value: 'thread name'})", "set('group', 'change', {value: ''})"),
    "fold or unfold": ("get('fold').click()", "get('fold').click()"),
    "invert": ("get('view-inverted').click()", "get('view-flame').click()"),
    "open the lines": ("get('view-lines').click()", "get('view-flame').click()"),
    "open the methods": ("get('view-table').click()", ""),
    "open a method": ("document.querySelector('#panel td button').click()", "get('view-flame').click()"),
}


def _milliseconds(browser: Browser, action: str) -> float:
    return float(browser.driver.execute_async_script(f"""{_HELPERS}
        const start = performance.now();
        {action};
        requestAnimationFrame(() => setTimeout(() => arguments[0](performance.now() - start)));"""))


def figures(lab: Lab, rounds: int) -> list[tuple[str, str]]:
    """Each figure's name, and its median over the rounds. Each round loads the graph anew, folded and unfolded."""
    page = lab.folder / "page.html"
    write(lab.output, sketch.many_stacks(_STACKS), sketch.CPU, comments=["profiler=rbprof-bpf"])
    start = time.monotonic()
    lab.run("report", lab.output, "-o", page)
    writing = time.monotonic() - start

    times: dict[str, tuple[list[float], list[float]]] = {name: ([], []) for name in ("load", *_STEPS)}
    browser = Browser(1600, 900)
    try:
        for app in (1, 0) * rounds:
            browser.open(page, f"view=flame&app={app}&label=thread+name")
            times["load"][app].append(browser.script("return performance.now()"))
            for name, (action, undo) in _STEPS.items():
                times[name][app].append(_milliseconds(browser, action))
                _milliseconds(browser, undo)
    finally:
        browser.close()
    return [(f"size of the page of {_STACKS:,} stacks", f"{page.stat().st_size / 1e6:.1f} MB"),
            ("time to write it", f"{writing:.2f} s"),
            *((f"time to {name}, folded and unfolded", f"{median(folded):.0f} ms, {median(unfolded):.0f} ms")
              for name, (unfolded, folded) in times.items())]
