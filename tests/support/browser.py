"""The HTML page in headless Chromium or Firefox, worked with the mouse and the keys as a reader would."""
from __future__ import annotations

import os
import shutil
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs

from . import packages
from .rubies import Missing

ROW_PX = 20
TRACK_PX = 18


def _chromium() -> Any:
    driver = shutil.which("chromedriver")
    if not driver:
        raise Missing("the page is tested in Chromium, and chromedriver is not installed")
    from selenium import webdriver
    from selenium.webdriver.chrome.service import Service

    options = webdriver.ChromeOptions()
    for flag in ("--headless=new", "--disable-gpu", "--disable-dev-shm-usage", "--disable-smooth-scrolling",
                 "--disable-component-update", "--host-resolver-rules=MAP * ~NOTFOUND"):
        options.add_argument(flag)
    if os.geteuid() == 0:
        options.add_argument("--no-sandbox")  # Chromium does not start as root without it
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    return webdriver.Chrome(service=Service(driver), options=options)


def _firefox() -> Any:
    program = shutil.which("firefox-esr")
    if not program:
        raise Missing("the page is tested in Firefox, and firefox-esr is not installed")
    from selenium import webdriver
    from selenium.webdriver.firefox.service import Service

    options = webdriver.FirefoxOptions()
    options.binary_location = program
    options.add_argument("-headless")
    for name, value in {"network.dns.disabled": True, "general.smoothScroll": False, "fission.autostart": False,
                        "dom.ipc.processPrelaunch.enabled": False, "ui.systemUsesDarkTheme": 0}.items():
        options.set_preference(name, value)
    driver = packages.conda_folder("geckodriver", "0.37.1") / "bin/geckodriver"  # Debian has none
    return webdriver.Firefox(service=Service(str(driver), log_path=os.devnull), options=options)


class Browser:
    def __init__(self, width: int = 1280, height: int = 720, kind: str = "chromium") -> None:
        self.kind = kind
        self.driver: Any = _chromium() if kind == "chromium" else _firefox()
        self.size = (width, height)
        self.loads = 0
        self.driver.set_window_size(width, height + 200)
        self.emulate()

    def close(self) -> None:
        self.driver.quit()

    def emulate(self, scheme: str = "light", pixel_ratio: float = 1, size: tuple[int, int] | None = None) -> None:
        """Sets what the system would: its colour scheme, and its screen. Only Chromium can."""
        if self.kind != "chromium":
            return
        width, height = size or self.size
        self.driver.execute_cdp_cmd("Emulation.setEmulatedMedia",
                                    {"features": [{"name": "prefers-color-scheme", "value": scheme}]})
        self.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", {
            "width": width, "height": height, "deviceScaleFactor": pixel_ratio, "mobile": False})

    def open(self, page: Path, view: str = "") -> None:
        """Loads it anew, with `view` after the # of its address."""
        self.loads += 1
        self.driver.get(f"{page.as_uri()}?{self.loads}{'#' if view else ''}{view}")
        self.script("window.errors = []; addEventListener('error', event => errors.push(event.message))")
        self.settle()

    def go(self, view: str) -> None:
        """As if that had been typed after the # of the address."""
        self._navigate("location.hash = arguments[0]", view)

    def back(self, steps: int = 1) -> None:
        self._navigate("history.go(-arguments[0])", steps)

    def _navigate(self, source: str, argument: object) -> None:
        self.driver.execute_async_script(
            f"addEventListener('hashchange', () => arguments[1](), {{once: true}}); {source}", argument)

    def view(self) -> dict[str, list[str]]:
        """What the address says after its #."""
        return parse_qs(self.script("return location.hash.slice(1)"), keep_blank_values=True)

    def settle(self) -> None:
        """Waits until the next frame has been drawn."""
        self.driver.execute_async_script("requestAnimationFrame(() => setTimeout(arguments[0]))")

    def complaints(self) -> list[str]:
        """What reached the console since the last call: errors, and whatever the security policy refused."""
        if self.kind != "chromium":
            return list(self.script("return (window.errors || []).splice(0)"))
        return [entry["message"] for entry in self.driver.get_log("browser")]

    def script(self, source: str, *arguments: object) -> Any:
        return self.driver.execute_script(source, *arguments)

    def find(self, selector: str) -> Any:
        return self.driver.find_element("css selector", selector)

    def text(self, selector: str) -> str:
        """What can be seen of an element, on one line."""
        return " ".join(self.find(selector).text.split())

    def cells(self, selector: str) -> list[list[str]]:
        """The body of the table in an element."""
        return list(self.script("return [...arguments[0].querySelectorAll('tbody tr')]"
                                ".map(row => [...row.cells].map(cell => cell.textContent))", self.find(selector)))

    def button(self, text: str, within: str = "body") -> Any:
        """The first that can be seen and has the text."""
        found = self.script("return [...arguments[0].querySelectorAll('button')].find(button => "
                            "button.offsetParent && button.textContent.includes(arguments[1]))",
                            self.find(within), text)
        assert found, f"no button has the text {text!r}"
        return found

    def choose(self, menu: str, start: str) -> None:
        """Picks the option whose text starts so."""
        self.script("return [...arguments[0].options].find(option => option.text.startsWith(arguments[1]))",
                    self.find(menu), start).click()

    def press(self, *keys: str) -> None:
        from selenium.webdriver import ActionChains
        ActionChains(self.driver).send_keys(*keys).perform()

    def _mouse(self, selector: str, down: float, *steps: float | str) -> None:
        """A number moves it to that fraction of the element's width, `down` pixels from its top."""
        box = self.script("return arguments[0].getBoundingClientRect().toJSON()", self.find(selector))
        actions = [{"type": step, "button": 0} if isinstance(step, str) else
                   {"type": "pointerMove", "duration": 0, "x": round(box["left"] + step * box["width"]),
                    "y": round(box["top"] + down)} for step in steps]
        self.driver.execute("actions", {"actions": [{"type": "pointer", "id": "mouse", "actions": actions}]})

    def hover(self, row: int, across: float) -> str:
        """The tooltip at a row of the graph, and a fraction of its width."""
        self._mouse("#sheet", (row + 0.5) * ROW_PX, across + 0.001, across)
        return self.text("#tooltip")

    def leave(self) -> None:
        """Takes the mouse off the graph."""
        self._mouse("header", 2, 0.5)

    def click(self, row: int, across: float) -> None:
        self._mouse("#sheet", (row + 0.5) * ROW_PX, across, "pointerDown", "pointerUp")

    def hover_track(self, track: int, across: float) -> str:
        self._mouse("#lanes", (track + 0.5) * TRACK_PX, across)
        return self.text("#tooltip")

    def drag(self, selector: str, start: float, end: float) -> None:
        self._mouse(selector, TRACK_PX / 2, start, "pointerDown", end, "pointerUp")

    def pixel(self, row: int, across: float) -> list[int]:
        """Red, green, blue and opacity there, above any text. The row is counted from the top of the canvas."""
        return list(self.script("""
            const [canvas, top, across] = arguments;
            const copy = new OffscreenCanvas(1, 1).getContext('2d');
            copy.drawImage(canvas, -Math.round(across * canvas.width), -Math.round(top * devicePixelRatio));
            return [...copy.getImageData(0, 0, 1, 1).data];""", self.find("#canvas"), row * ROW_PX + 1, across))
