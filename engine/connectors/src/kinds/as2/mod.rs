//! AS2 (RFC 4130), with compression as in RFC 5402.

mod agreement;
mod algorithms;
mod ber;
mod certificates;
mod cms;
mod destination;
mod mdn;
mod mdn_sender;
mod mime;
mod smime;
mod source;
#[cfg(test)]
mod tests;

use crate::{Kind, Open, OptionInfo};

const PATH: &str = "/as2";

const AGREEMENT: &[OptionInfo] = &[
    OptionInfo::required("as2_id", "Our AS2 name. Case matters."),
    OptionInfo::required("partner_id", "The partner's."),
    OptionInfo::optional(
        "certificate",
        "",
        "A PEM or DER file with our certificate, or a list. We sign with the first, and decrypt with any.",
    ),
    OptionInfo::optional("private_key", "The certificates' files", "A PEM file with our RSA key, or a list."),
    OptionInfo::optional("passphrase", "", "That of an encrypted key."),
    OptionInfo::optional(
        "partner_certificate",
        "",
        "A file with the partner's, or a list. We encrypt for the first, and trust any.",
    ),
    OptionInfo::optional("sign", "`true`", "Whether messages are signed."),
    OptionInfo::optional("encrypt", "`true`", "Whether they are encrypted."),
    OptionInfo::optional(
        "digest",
        "`sha256`",
        "Or `sha384`, `sha512` or `sha1`. SHA-1 is accepted only if it is named here.",
    ),
    OptionInfo::optional(
        "cipher",
        "`aes256`",
        "Or `aes128`, `aes192` or `3des`, in CBC mode. 3DES is accepted only if it is named here.",
    ),
    OptionInfo::optional("authority", "", "For HTTPS, a PEM file of certificates to trust besides the system's."),
];

pub(super) const SOURCE: Kind = Kind {
    name: "as2",
    summary: "Takes one partner's [AS2 messages](partners.md#as2) at `POST /as2`. One with less protection than is set here is refused.",
    options: &[
        AGREEMENT,
        &[OptionInfo::optional(
            "mdn_urls",
            "None",
            "The exact URLs to which the partner may have an asynchronous MDN sent.",
        )],
    ],
    open: Open::Source(source::open),
};

pub(super) const DESTINATION: Kind = Kind {
    name: "as2",
    summary: "Sends each message to a partner by [AS2](partners.md#as2), and checks its MDN.",
    options: &[
        &[OptionInfo::required("url", "The partner's URL.")],
        AGREEMENT,
        &[
            OptionInfo::optional("compress", "`false`", "Compresses the payload before it is signed."),
            OptionInfo::optional(
                "content_type",
                "`application/octet-stream`",
                "The payload's, such as `application/edi-x12`.",
            ),
            OptionInfo::optional("subject", "`AS2 message`", "The header of that name."),
            OptionInfo::optional("mdn", "`sync`", "Or `async`; or `none`, for which the status 200 is enough."),
            OptionInfo::optional("signed_mdn", "As `sign`", "Whether the MDN must be signed."),
            OptionInfo::optional("mdn_url", "", "For `async`: the URL at which the partner reaches our `/as2`."),
            OptionInfo::optional(
                "mdn_timeout",
                "`10m`",
                "For `async`: how long to wait for the MDN before the attempt fails.",
            ),
            OptionInfo::optional("timeout", "`2m`", "For the whole request."),
        ],
    ],
    open: Open::Destination { open: destination::open, batch: 1 },
};

/// Why a message is refused.
#[derive(Debug, thiserror::Error)]
#[error("{text}")]
struct Fault {
    kind: FaultKind,
    text: String,
}

type Result<T> = std::result::Result<T, Fault>;

#[derive(Clone, Copy, Debug, PartialEq)]
enum FaultKind {
    Authentication,
    Decompression,
    Decryption,
    InsufficientSecurity,
    Integrity,
    Processing,
}

impl FaultKind {
    fn because(self, text: impl ToString) -> Fault {
        Fault { kind: self, text: text.to_string() }
    }

    /// As an MDN has it.
    fn name(self) -> &'static str {
        match self {
            Self::Authentication => "authentication-failed",
            Self::Decompression => "decompression-failed",
            Self::Decryption => "decryption-failed",
            Self::InsufficientSecurity => "insufficient-message-security",
            Self::Integrity => "integrity-check-failed",
            Self::Processing => "unexpected-processing-error",
        }
    }
}

fn random(length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    getrandom::fill(&mut bytes).expect("the system gives random bytes");
    bytes
}
