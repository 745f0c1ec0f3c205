//! Headless Chromium, driven over a pipe with its DevTools protocol.

use serde_json::{Value, json};
use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

/// Only a browser that hangs takes this long.
const PATIENCE: Duration = Duration::from_secs(300);
/// These keep the browser off the network.
const FLAGS: &str = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking \
    --disable-component-update --disable-sync --remote-debugging-pipe --window-size=1280,900";

pub(crate) struct Browser {
    process: Child,
    messages: Receiver<Value>,
    session: Option<Value>,
    last_id: u64,
    /// All that the page logged or threw.
    pub(crate) console: Vec<Value>,
    /// The address of all that it loaded.
    pub(crate) requests: Vec<Value>,
}

impl Browser {
    /// Opens the local file `page`, and keeps the browser's own files beside it.
    pub(crate) fn open(page: &Path) -> Self {
        let mut command = Command::new("sh");
        command.args(["-c", "exec chromium \"$@\" 3<&0 4>&1 </dev/null >/dev/null 2>&1", "sh"]);
        command.args(FLAGS.split(' ')).arg("--host-resolver-rules=MAP * ~NOTFOUND");
        command.arg(format!("--user-data-dir={}", page.with_file_name("browser").display()));
        // SAFETY: the call has no arguments, and cannot fail.
        let is_root = unsafe { libc::geteuid() } == 0;
        // Chromium refuses to start as root otherwise.
        command.args(is_root.then_some("--no-sandbox")).arg("about:blank");
        let mut process = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let (output, (sender, messages)) = (BufReader::new(process.stdout.take().unwrap()), mpsc::channel());
        std::thread::spawn(move || {
            output
                .split(0)
                .map_while(|bytes| serde_json::from_slice(&bytes.ok()?).ok())
                .try_for_each(|it| sender.send(it))
        });
        let mut browser = Self { process, messages, session: None, last_id: 0, console: vec![], requests: vec![] };
        let target = browser.call("Target.createTarget", json!({"url": "about:blank"}))["targetId"].take();
        let mut attached = browser.call("Target.attachToTarget", json!({"targetId": target, "flatten": true}));
        browser.session = Some(attached["sessionId"].take());
        for domain in ["Runtime", "Log", "Network", "Page"] {
            browser.call(&format!("{domain}.enable"), json!({}));
        }
        browser.visit(page);
        browser
    }

    /// Goes on to another local file.
    pub(crate) fn visit(&mut self, page: &Path) {
        self.call("Page.navigate", json!({"url": format!("file://{}", page.display())}));
        self.eval("document.readyState == 'complete' || new Promise(done => addEventListener('load', done))");
    }

    pub(crate) fn call(&mut self, method: &str, params: Value) -> Value {
        self.last_id += 1;
        let mut request = json!({"id": self.last_id, "method": method, "params": params});
        self.session.iter().for_each(|session| request["sessionId"] = session.clone());
        let missing = "`chromium` must be on PATH and answer; tests/run installs it";
        self.process.stdin.as_ref().unwrap().write_all(format!("{request}\0").as_bytes()).expect(missing);
        loop {
            let mut message = self.messages.recv_timeout(PATIENCE).expect(missing);
            match message["method"].as_str() {
                Some("Runtime.consoleAPICalled" | "Runtime.exceptionThrown" | "Log.entryAdded") => {
                    self.console.push(message)
                }
                Some("Network.requestWillBeSent") => self.requests.push(message["params"]["request"]["url"].take()),
                None if message["id"] == self.last_id => {
                    assert!(message["error"].is_null(), "{request}: {message}");
                    return message["result"].take();
                }
                _ => {}
            }
        }
    }

    /// The value of a JavaScript expression, once the page has handled the events before it.
    pub(crate) fn eval(&mut self, expression: &str) -> Value {
        let settled =
            format!("new Promise(done => requestAnimationFrame(() => setTimeout(done))).then(() => ({expression}))");
        let mut answer =
            self.call("Runtime.evaluate", json!({"expression": settled, "returnByValue": true, "awaitPromise": true}));
        assert!(answer["exceptionDetails"].is_null(), "{expression}: {answer}\n{:?}", self.console);
        answer["result"]["value"].take()
    }

    /// The text of each element that `selector` finds.
    pub(crate) fn texts(&mut self, selector: &str) -> Vec<String> {
        let texts =
            self.eval(&format!("[...document.querySelectorAll({})].map(it => it.textContent)", json!(selector)));
        serde_json::from_value(texts).unwrap()
    }

    /// Clicks, with the mouse, on the first element that `selector` finds and that holds `text`.
    pub(crate) fn click(&mut self, selector: &str, text: &str) {
        let (selector, text) = (json!(selector), json!(text));
        let found = format!("[...document.querySelectorAll({selector})].find(it => it.textContent.includes({text}))");
        let place = self.eval(&format!(
            "(({{x, y, width, height}}) => [x + width / 2, y + height / 2])({found}.getBoundingClientRect())"
        ));
        for kind in ["mousePressed", "mouseReleased"] {
            let event = json!({"type": kind, "x": place[0], "y": place[1], "button": "left", "clickCount": 1});
            self.call("Input.dispatchMouseEvent", event);
        }
    }

    /// Checks that the page follows the theme of the system, and that `t` switches it.
    pub(crate) fn check_themes(&mut self) {
        let background = "getComputedStyle(document.body).backgroundColor";
        let [light, dark] = ["light", "dark"].map(|scheme| {
            self.call(
                "Emulation.setEmulatedMedia",
                json!({"features": [{"name": "prefers-color-scheme", "value": scheme}]}),
            );
            self.eval(background)
        });
        self.press(&["t"]);
        assert!(light != dark && self.eval(background) == light);
    }

    /// Presses each of `keys`, which are characters or names such as `ArrowDown`.
    pub(crate) fn press(&mut self, keys: &[&str]) {
        for &key in keys {
            let text = if key.len() == 1 { key } else { "" };
            self.call("Input.dispatchKeyEvent", json!({"type": "keyDown", "key": key, "text": text}));
            self.call("Input.dispatchKeyEvent", json!({"type": "keyUp", "key": key}));
            self.eval("null");
        }
    }
}

impl Drop for Browser {
    /// Chromium ends, with all its processes, when its pipe closes.
    fn drop(&mut self) {
        drop(self.process.stdin.take());
        let last = std::iter::repeat_with(|| self.messages.recv_timeout(PATIENCE)).find_map(Result::err);
        if last == Some(mpsc::RecvTimeoutError::Timeout) {
            let _ = self.process.kill();
        }
        let _ = self.process.wait();
    }
}
