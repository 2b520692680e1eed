//! An HTTP server whose answers a test can change, with a ledger of what it accepted.

use std::io::Write;
use std::net::TcpListener;
use std::sync::{Arc, Mutex};

use crate::services::http::{answer, read_request};

/// Gives the status for a body. It may wait. Zero hangs up.
type Behaviour = Arc<dyn Fn(&str) -> u16 + Send + Sync>;

struct State {
    behaviour: Behaviour,
    /// The bodies of all requests, each with its status.
    ledger: Vec<(String, u16)>,
}

#[derive(Clone)]
pub struct Receiver {
    pub url: String,
    state: Arc<Mutex<State>>,
}

impl Receiver {
    pub fn start(behaviour: impl Fn(&str) -> u16 + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let state = Arc::new(Mutex::new(State { behaviour: Arc::new(behaviour), ledger: Vec::new() }));
        let receiver = Self { url: format!("http://{}", listener.local_addr().unwrap()), state: state.clone() };
        std::thread::spawn(move || {
            for mut socket in listener.incoming().flatten() {
                let state = state.clone();
                std::thread::spawn(move || {
                    let request = read_request(&mut socket);
                    let Some((_, body)) = request.split_once("\n\n").filter(|(_, body)| !body.is_empty()) else {
                        return;
                    };
                    let behaviour = state.lock().unwrap().behaviour.clone();
                    let status = behaviour(body);
                    state.lock().unwrap().ledger.push((body.to_owned(), status));
                    if status != 0 {
                        _ = socket.write_all(answer(status, "text/plain", "").as_bytes());
                    }
                });
            }
        });
        receiver
    }

    pub fn answer(&self, status: u16) {
        self.state.lock().unwrap().behaviour = Arc::new(move |_| status);
    }

    pub fn requests(&self) -> usize {
        self.state.lock().unwrap().ledger.len()
    }

    pub fn accepted(&self) -> Vec<String> {
        self.state
            .lock()
            .unwrap()
            .ledger
            .iter()
            .filter(|(_, status)| *status == 200)
            .map(|(body, _)| body.clone())
            .collect()
    }
}
