// Starts the profiler and a browser, and uses the page as a person would.

import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";
import { pathToFileURL } from "node:url";

import { chromium, firefox } from "playwright-core";

export const PROFILER = process.env.PROFILER_BIN ?? "profiler";
const ROW_HEIGHT = 20;
/** Nothing leaves loopback, whatever the page or the browser asks for. */
const QUIET = ["--disable-gpu", "--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"];
const QUIET_FIREFOX = { "network.dns.disabled": true, "network.proxy.type": 0 };

// Each server adds one.
process.setMaxListeners(0);

/** @type {(name: string, body: () => Promise<void>) => Promise<void>} The first failure ends the run. */
export const test = (name, body) => (console.log(name), body());

/** @param {string} name */
export const fileUrl = (name) => pathToFileURL(name).href;

/** @param {string} name */
const pathOf = (name) => execFileSync("sh", ["-c", `command -v ${name}`]).toString().trim();

/** @param {string[]} words */
export function profiler(...words) {
  return execFileSync(PROFILER, words, { encoding: "utf8", stdio: "pipe" });
}

export function startBrowser() {
  const executablePath = process.env.CHROMIUM ?? pathOf("chromium");
  // Chromium's sandbox does not work for root.
  return chromium.launch({ executablePath, args: QUIET, chromiumSandbox: process.getuid?.() !== 0 });
}

/** It saves downloads in the working folder. */
export function startFirefox() {
  const firefoxUserPrefs = { ...QUIET_FIREFOX, "browser.download.folderList": 2, "browser.download.dir": process.cwd() };
  // This channel drives a stock Firefox, through WebDriver BiDi.
  return firefox.launch({ channel: "moz-firefox", executablePath: pathOf("firefox-esr"), firefoxUserPrefs });
}

/**
 * Returns once it listens.
 * @param {string[]} words
 */
export async function startServer(...words) {
  const child = spawn(PROFILER, words, { stdio: ["pipe", "ignore", "pipe"] });
  const [lines, ended] = [createInterface({ input: child.stderr }), once(child, "close")];
  let said = "";
  process.on("exit", () => child.kill());
  /** @type {string} */
  const url = await new Promise((resolve, reject) => {
    lines.on("line", (line) => {
      said += `${line}\n`;
      if (line.startsWith("Listening on ")) resolve(`${line.split(" ")[2]}/`);
    });
    ended.then(() => reject(new Error(`it never listened:\n${said}`)));
  });
  const stop = async () => {
    child.kill();
    return { status: (await ended)[0], said };
  };
  return { url, child, stop };
}

export class Visit {
  /** @type {string[]} Errors, broken policies, dialogs and requests to other hosts. */
  faults = [];

  /** @param {import("playwright-core").Page} page */
  constructor(page) {
    this.page = page;
  }

  /**
   * @param {import("playwright-core").Browser} browser
   * @param {string} url
   * @param {import("playwright-core").BrowserContextOptions} options
   */
  static async open(browser, url, options = {}) {
    const page = await browser.newPage({ viewport: { width: 1400, height: 860 }, timezoneId: "UTC", ...options });
    const visit = new Visit(page);
    page.setDefaultTimeout(30_000);
    page.on("pageerror", (error) => visit.faults.push(String(error.stack)));
    page.on("console", (it) => it.type() === "error" && visit.faults.push(it.text()));
    page.on("dialog", (dialog) => (visit.faults.push("a dialog"), dialog.dismiss()));
    page.on("request", (it) => new URL(it.url()).origin === new URL(url).origin || visit.faults.push(it.url()));
    await page.goto(url);
    assert.deepEqual(visit.faults, []);
    await visit.settled();
    return visit;
  }

  settled() {
    return this.page.locator("body[aria-busy=false]").waitFor();
  }

  async close() {
    assert.deepEqual(this.faults, []);
    await this.page.close();
  }

  /** @param {string} selector */
  async text(selector) {
    return (await this.page.locator(selector).first().innerText()).replace(/\s+/g, " ").trim();
  }

  /** @param {string} selector */
  async click(selector) {
    await this.page.locator(selector).first().click();
    await this.settled();
  }

  /**
   * @param {string} selector
   * @param {string} value
   */
  async choose(selector, value) {
    await this.page.locator(selector).selectOption(value);
    await this.settled();
  }

  /**
   * Returns what the page says of the matches.
   * @param {string} text
   */
  async search(text) {
    await this.page.locator("#search").fill(text);
    await this.settled();
    return this.text("#matched");
  }

  /** @param {string[]} keys */
  async press(...keys) {
    for (const key of keys) await this.page.keyboard.press(key);
    await this.settled();
  }

  /** The table of functions, a line for each. */
  async functions() {
    return (await this.page.locator("#functions tbody tr").allInnerTexts()).map((row) => row.replace(/\s+/g, " ").trim());
  }

  /**
   * Moves the mouse, and returns the tooltip.
   * @param {"#brush" | "#flame-rows"} selector
   * @param {number} share Of the way across.
   */
  async point(selector, share, row = 1) {
    const box = await this.page.locator(selector).boundingBox();
    assert.ok(box);
    await this.page.mouse.move(box.x + 0.5 + share * (box.width - 1), box.y + (row + 0.5) * ROW_HEIGHT);
    return this.text("#tip");
  }

  /**
   * @param {number} share
   * @param {number} row
   */
  async clickBox(share, row) {
    await this.point("#flame-rows", share, row);
    await this.page.mouse.down();
    await this.page.mouse.up();
    await this.settled();
  }

  /**
   * @param {number} from A share of the timeline.
   * @param {number} to
   */
  async drag(from, to, isBase = false) {
    if (isBase) await this.page.keyboard.down("Shift");
    await this.point("#brush", from);
    await this.page.mouse.down();
    await this.point("#brush", to);
    await this.page.mouse.up();
    if (isBase) await this.page.keyboard.up("Shift");
    await this.settled();
  }

  /**
   * @param {"pprof" | "folded" | "svg"} format
   * @returns {Promise<string>} Its path.
   */
  async download(format) {
    await this.click("#download");
    const [file] = await Promise.all([this.page.waitForEvent("download"), this.click(`#download-${format}`)]);
    return file.path();
  }
}
