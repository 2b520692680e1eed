//! Drives headless Chromium through the DevTools protocol, over a pair of pipes.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::{Duration, Instant};

use base64::Engine as _;
use serde_json::{Value, json};
use tempfile::TempDir;

/// Chromium reads descriptor 3 and writes 4. It can reach nothing but loopback.
const LAUNCH: &str = "exec chromium --headless --no-sandbox --disable-gpu --disable-dev-shm-usage --hide-scrollbars \
    --disable-background-networking --no-proxy-server '--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1' \
    --remote-debugging-pipe --user-data-dir=\"$0\" 3<&0 4>&1 </dev/null >/dev/null 2>&1";

/// While a dialog is open, nothing else takes input.
const ROOT: &str = "([...document.querySelectorAll('dialog')].at(-1) ?? document)";
/// Gives the middle of an element, if a click there would reach it.
const POINT_OF: &str = "(it => {
    const {x, y, width, height} = it.getClientRects()[0];
    const point = {x: x + width / 2, y: y + height / 2};
    return it.contains(document.elementFromPoint(point.x, point.y)) && point;
})";
const AXE: &str = "engine/msgt/src/serve/console/node_modules/axe-core/axe.min.js";

pub struct Browser {
    child: Child,
    replies: BufReader<ChildStdout>,
    session: Value,
    last_id: u64,
    /// Exceptions, and violations of the content security policy.
    faults: Vec<Value>,
    /// The answer to the browser's own questions, such as whether to discard a draft.
    pub agrees: bool,
    /// How many of those it has asked.
    pub questions: usize,
    profile: TempDir,
}

impl Browser {
    pub fn launch() -> Self {
        let profile = TempDir::new().unwrap();
        let mut launch = Command::new("sh");
        launch.args(["-c", LAUNCH]).arg(profile.path()).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut child = launch.spawn().unwrap();
        let replies = BufReader::new(child.stdout.take().unwrap());
        let (session, faults) = (Value::Null, Vec::new());
        let mut browser = Self { child, replies, session, last_id: 0, faults, agrees: true, questions: 0, profile };
        let downloads = browser.profile.path().join("downloads");
        browser.command("Browser.setDownloadBehavior", json!({"behavior": "allow", "downloadPath": downloads}));
        browser.command(
            "Browser.grantPermissions",
            json!({"permissions": ["clipboardReadWrite", "clipboardSanitizedWrite"]}),
        );
        let target = browser.command("Target.createTarget", json!({"url": "about:blank"}))["targetId"].take();
        browser.session =
            browser.command("Target.attachToTarget", json!({"targetId": target, "flatten": true}))["sessionId"].take();
        ["Runtime.enable", "Log.enable", "Page.enable"]
            .iter()
            .for_each(|method| _ = browser.command(method, json!({})));
        browser.command("Emulation.setFocusEmulationEnabled", json!({"enabled": true}));
        // The tests make their own certificates.
        browser.command("Security.setIgnoreCertificateErrors", json!({"ignore": true}));
        browser
    }

    /// Leaves whatever it shows, and starts afresh at an address.
    pub fn open(&mut self, url: &str) {
        self.agrees = true;
        self.evaluate("sessionStorage.clear()");
        self.command("Page.navigate", json!({"url": "about:blank"}));
        self.faults.clear();
        self.questions = 0;
        self.resize(1280, 800);
        self.prefer("light");
        self.command("Page.navigate", json!({"url": url}));
    }

    fn send(&mut self, method: &str, parameters: Value) -> u64 {
        self.last_id += 1;
        let mut request = json!({"id": self.last_id, "method": method, "params": parameters});
        if !self.session.is_null() {
            request["sessionId"] = self.session.clone();
        }
        self.child.stdin.as_mut().unwrap().write_all(format!("{request}\0").as_bytes()).expect("Chromium runs");
        self.last_id
    }

    /// Null after an error, such as a page that is just being replaced.
    fn command(&mut self, method: &str, parameters: Value) -> Value {
        let id = self.send(method, parameters);
        loop {
            let mut bytes = Vec::new();
            self.replies.read_until(0, &mut bytes).unwrap();
            let mut reply: Value = serde_json::from_slice(bytes.strip_suffix(b"\0").expect("Chromium runs")).unwrap();
            if reply["id"] == id {
                return reply["result"].take();
            } else if reply["method"] == "Page.javascriptDialogOpening" {
                self.questions += 1;
                self.send("Page.handleJavaScriptDialog", json!({"accept": self.agrees}));
            } else if reply["method"] == "Runtime.exceptionThrown" || reply["params"]["entry"]["source"] == "security" {
                self.faults.push(reply);
            }
        }
    }

    pub fn evaluate(&mut self, expression: &str) -> Value {
        let parameters = json!({"expression": expression, "returnByValue": true, "awaitPromise": true});
        self.command("Runtime.evaluate", parameters)["result"]["value"].take()
    }

    /// Gives the first value of an expression that counts as true while nothing on the page is busy.
    #[track_caller]
    pub fn wait_until(&mut self, condition: &str) -> Value {
        self.wait_even_if_busy(&format!("!document.querySelector('[aria-busy]') && ({condition})"))
    }

    #[track_caller]
    pub fn wait_even_if_busy(&mut self, condition: &str) -> Value {
        let started = Instant::now();
        loop {
            let mut found = self.evaluate(&format!("(found => found ? [found] : null)({condition})"));
            assert_eq!(self.faults, [] as [Value; 0]);
            if found.is_array() {
                return found[0].take();
            }
            assert!(started.elapsed() < Duration::from_secs(60), "never true: {condition}\n{}", self.text());
            std::thread::sleep(Duration::from_millis(20));
        }
    }

    pub fn text(&mut self) -> String {
        self.evaluate("document.body.innerText").as_str().unwrap_or_default().to_owned()
    }

    #[track_caller]
    pub fn sees(&mut self, text: &str) {
        self.wait_until(&format!("document.body.innerText.includes({})", json!(text)));
    }

    /// For a page that has settled.
    #[track_caller]
    pub fn lacks(&mut self, text: &str) {
        let page = self.text();
        assert!(!page.contains(text), "`{text}` is in: {page}");
    }

    /// Waits for a notice with this text in the window, uncovered, and gives its tone.
    #[track_caller]
    pub fn tone_of(&mut self, text: &str) -> String {
        let notices = format!("[...{ROOT}.querySelectorAll('.notice')]");
        let is_in_sight = format!("it.closest('.toasts') || {POINT_OF}(it)");
        let found = format!("{notices}.find(it => it.innerText.includes({}) && ({is_in_sight}))", json!(text));
        self.wait_until(&format!("{found}?.classList[1]")).as_str().unwrap().to_owned()
    }

    /// Types the address of one of the console's pages, and waits until it shows `text`.
    #[track_caller]
    pub fn visit(&mut self, page: &str, text: &str) {
        self.wait_until("document.querySelector('nav') && document.querySelector('main h1')");
        self.evaluate(&format!("window.shown = document.querySelector('main h1'); location.hash = '/{page}'"));
        self.wait_until("!shown.isConnected");
        self.sees(text);
    }

    pub fn back(&mut self) {
        self.evaluate("history.back()");
    }

    /// Has the page ask the server again, as it does when its window gets the focus.
    pub fn come_back_to_window(&mut self) {
        self.evaluate("dispatchEvent(new Event('focus'))");
    }

    /// The link or button with this text or label.
    fn control(text: &str) -> String {
        let is_named = format!("it => [it.innerText.trim(), it.ariaLabel].includes({})", json!(text));
        format!("[...{ROOT}.querySelectorAll('a, button, summary')].find({is_named})")
    }

    /// Where an element is. The page scrolls only if a mouse could not reach it as things are.
    #[track_caller]
    fn aim(&mut self, element: &str) -> Value {
        let scrolled = "void it.scrollIntoView({block: 'center', inline: 'center'})";
        self.wait_until(&format!("(it => {POINT_OF}(it) || {scrolled})({element})"))
    }

    fn mouse(&mut self, action: &str, point: &Value) {
        let event = json!({"type": action, "x": point["x"], "y": point["y"], "button": "left", "clickCount": 1});
        self.command("Input.dispatchMouseEvent", event);
    }

    #[track_caller]
    pub fn click(&mut self, text: &str) {
        self.click_slowly(text, |_| {});
    }

    /// Runs `meanwhile` while the mouse's button is down.
    #[track_caller]
    pub fn click_slowly(&mut self, text: &str, meanwhile: impl FnOnce(&mut Self)) {
        let point = self.aim(&Self::control(text));
        self.mouse("mousePressed", &point);
        meanwhile(self);
        self.mouse("mouseReleased", &point);
    }

    /// Presses Tab until the link or button with this text has the focus, and then Enter.
    #[track_caller]
    pub fn tab_to(&mut self, text: &str) {
        self.wait_until(&format!("Boolean({})", Self::control(text)));
        for _ in 0..100 {
            if self.evaluate(&format!("document.activeElement === {}", Self::control(text))) == true {
                return self.press("Enter");
            }
            self.press("Tab");
        }
        panic!("the keyboard does not reach `{text}`");
    }

    fn field(name: &str) -> String {
        format!("{ROOT}.querySelector('[name=\"{name}\"], [aria-label=\"{name}\"]')")
    }

    /// Clicks the field with this name or label, and types over what it holds.
    #[track_caller]
    pub fn fill(&mut self, name: &str, text: &str) {
        let point = self.aim(&Self::field(name));
        ["mousePressed", "mouseReleased"].iter().for_each(|action| self.mouse(action, &point));
        self.evaluate("document.activeElement.select()");
        if text.is_empty() { self.press("Backspace") } else { self.type_text(text) }
    }

    pub fn type_text(&mut self, text: &str) {
        self.command("Input.insertText", json!({"text": text}));
    }

    #[track_caller]
    pub fn paste(&mut self, name: &str, text: &str) {
        self.fill(name, "");
        self.evaluate(&format!("navigator.clipboard.writeText({})", json!(text)));
        self.command("Input.dispatchKeyEvent", json!({"type": "keyDown", "commands": ["paste"]}));
    }

    #[track_caller]
    pub fn value(&mut self, name: &str) -> String {
        self.wait_until(&format!("[{}.value]", Self::field(name)))[0].as_str().unwrap().to_owned()
    }

    /// Chooses in a list, whose pop-up is no part of the page.
    #[track_caller]
    pub fn select(&mut self, name: &str, value: &str) {
        let tell = "['input', 'change'].map(type => it.dispatchEvent(new Event(type, {bubbles: true})))";
        self.wait_until(&format!("(it => (it.value = {}, {tell}))({})", json!(value), Self::field(name)));
    }

    #[track_caller]
    pub fn tick(&mut self, name: &str) {
        let point = self.aim(&Self::field(name));
        ["mousePressed", "mouseReleased"].iter().for_each(|action| self.mouse(action, &point));
    }

    #[track_caller]
    pub fn upload(&mut self, name: &str, content: impl AsRef<[u8]>) {
        let file = self.profile.path().join(name);
        std::fs::write(&file, content).unwrap();
        let picker = format!("{ROOT}.querySelector('[type=file]')");
        self.wait_until(&format!("Boolean({picker})"));
        let picker_id = self.command("Runtime.evaluate", json!({"expression": picker}))["result"]["objectId"].take();
        self.command("DOM.setFileInputFiles", json!({"files": [file], "objectId": picker_id}));
        // The page empties the picker once it has read the file.
        self.wait_until(&format!("{picker}.files.length === 0"));
    }

    #[track_caller]
    pub fn downloaded(&self, name: &str) -> Vec<u8> {
        let file = self.profile.path().join("downloads").join(name);
        crate::cli::eventually("the file is downloaded", || file.metadata().is_ok_and(|it| it.len() > 0));
        std::fs::read(file).unwrap()
    }

    pub fn press(&mut self, key: &str) {
        let codes = [("Enter", "\r", 13), ("Tab", "", 9), ("Escape", "", 27), ("Backspace", "", 8)];
        let (_, text, code) = codes.into_iter().find(|(name, ..)| *name == key).unwrap_or((key, key, 0));
        let down = json!({"type": "keyDown", "key": key, "text": text, "windowsVirtualKeyCode": code});
        self.command("Input.dispatchKeyEvent", down);
        self.command("Input.dispatchKeyEvent", json!({"type": "keyUp", "key": key, "windowsVirtualKeyCode": code}));
    }

    /// What axe-core finds wrong with the page.
    pub fn accessibility_faults(&mut self) -> Value {
        if self.evaluate("typeof axe") == "undefined" {
            let source = std::fs::read_to_string(message_transform_tests::repository().join(AXE));
            self.evaluate(&source.expect("`npm ci` has run in the console's folder"));
        }
        self.evaluate(
            "axe.run({preload: false, resultTypes: ['violations']}).then(({violations}) =>
                violations.map(({id, nodes}) => `${id}: ${nodes[0].html} ${nodes[0].failureSummary}`))",
        )
    }

    pub fn resize(&mut self, width: u32, height: u32) {
        let metrics = json!({"width": width, "height": height, "deviceScaleFactor": 1, "mobile": false});
        self.command("Emulation.setDeviceMetricsOverride", metrics);
    }

    pub fn prefer(&mut self, scheme: &str) {
        self.command(
            "Emulation.setEmulatedMedia",
            json!({"features": [{"name": "prefers-color-scheme", "value": scheme}]}),
        );
    }

    /// Saves the page, light and dark, if `MSGT_SCREENSHOTS` names a folder.
    pub fn photograph(&mut self, name: &str) {
        let Some(folder) = std::env::var_os("MSGT_SCREENSHOTS") else { return };
        for scheme in ["dark", "light"] {
            self.prefer(scheme);
            let image = self.command("Page.captureScreenshot", json!({}))["data"].take();
            let image = base64::prelude::BASE64_STANDARD.decode(image.as_str().unwrap()).unwrap();
            std::fs::write(std::path::Path::new(&folder).join(format!("{name}-{scheme}.png")), image).unwrap();
        }
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        // It ends, with its children, when its pipe is closed.
        drop(self.child.stdin.take());
        _ = std::io::copy(&mut self.replies, &mut std::io::sink());
        _ = self.child.wait();
    }
}
