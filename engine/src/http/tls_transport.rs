//! TLS for ureq. Its own cannot be given a certificate verifier, and so cannot trust a self-signed certificate.

use std::fmt;
use std::io::{Read, Write};
use std::sync::Arc;

use rustls::pki_types::ServerName;
use rustls::{ClientConfig, ClientConnection, StreamOwned};
use ureq::Error;
use ureq::unversioned::transport::{Buffers, ConnectionDetails, LazyBuffers, NextTimeout, Transport, TransportAdapter};

pub(super) struct TlsTransport {
    stream: StreamOwned<ClientConnection, TransportAdapter>,
    buffers: LazyBuffers,
}

impl TlsTransport {
    /// Completes the handshake.
    pub fn new(
        plain: Box<dyn Transport>,
        config: Arc<ClientConfig>,
        details: &ConnectionDetails,
        timeout: NextTimeout,
    ) -> Result<Self, Error> {
        let host = details.uri.host().unwrap_or_default().trim_matches(['[', ']']).to_owned();
        let name = ServerName::try_from(host).map_err(|_| Error::Tls("the host is no valid name for TLS"))?;
        let mut socket = TransportAdapter::new(plain, details.current_time.clone());
        socket.set_timeout(timeout);
        let mut connection = ClientConnection::new(config, name)?;
        connection.complete_io(&mut socket)?;
        let buffers = LazyBuffers::new(details.config.input_buffer_size(), details.config.output_buffer_size());
        Ok(Self { stream: StreamOwned::new(connection, socket), buffers })
    }
}

/// Whether the server ended the connection with a TLS alert, as it does to refuse a client's certificate.
pub(super) fn is_alert(error: &Error) -> bool {
    let Error::Io(error) = error else { return false };
    matches!(error.get_ref().and_then(|cause| cause.downcast_ref()), Some(rustls::Error::AlertReceived(_)))
}

impl Transport for TlsTransport {
    fn buffers(&mut self) -> &mut dyn Buffers {
        &mut self.buffers
    }

    fn transmit_output(&mut self, amount: usize, timeout: NextTimeout) -> Result<(), Error> {
        self.stream.sock.set_timeout(timeout);
        let written = self.stream.write_all(&self.buffers.output()[..amount]).and_then(|()| self.stream.flush());
        written.map_err(|error| match Error::from(error) {
            // A server that hung up may have said why.
            hang_up @ Error::Io(_) => {
                let StreamOwned { conn, sock } = &mut self.stream;
                while conn.read_tls(sock).is_ok_and(|length| length > 0) {
                    if let Err(alert) = conn.process_new_packets() {
                        return Error::Io(std::io::Error::other(alert));
                    }
                }
                hang_up
            }
            other => other,
        })
    }

    fn await_input(&mut self, timeout: NextTimeout) -> Result<bool, Error> {
        self.stream.sock.set_timeout(timeout);
        let length = self.stream.read(self.buffers.input_append_buf())?;
        self.buffers.input_appended(length);
        Ok(length > 0)
    }

    fn is_open(&mut self) -> bool {
        self.stream.sock.get_mut().is_open()
    }

    fn is_tls(&self) -> bool {
        true
    }
}

impl fmt::Debug for TlsTransport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TlsTransport").finish_non_exhaustive()
    }
}
