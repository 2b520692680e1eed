//! The options of the Kafka kinds. They stand apart, so that a build without librdkafka can write their reference.

use crate::{Kind, Open, OptionInfo};

const OPTIONS: &[OptionInfo] = &[
    OptionInfo::required("brokers", "`host:port,host:port`, or a list."),
    OptionInfo::optional(
        "properties",
        "",
        "A table of [librdkafka's properties](streams.md#kafka), as for TLS and SASL.",
    ),
    OptionInfo::optional(
        "timeout",
        "`30s`",
        "How long the brokers may take to confirm a record. To connect they have 10 s at most.",
    ),
];

const OF_SOURCE: &[OptionInfo] = &[
    OptionInfo::required("topics", "One name, or a list."),
    OptionInfo::required("group", "The consumer group. A new one starts at the earliest record."),
    OptionInfo::optional(
        "session_timeout",
        "`20s`",
        "After so long without a sign of life, a node loses its partitions.",
    ),
    OptionInfo::optional(
        "partitions",
        "Those that the group assigns",
        "A list of numbers. One node at a time reads these of each topic, and the group only keeps the offsets.",
    ),
    OptionInfo::optional("order", "`none`", "`key` or `partition` makes that the order key."),
];

const OF_DESTINATION: &[OptionInfo] = &[OptionInfo::required("topic", "Its name.")];

pub const fn source(open: Open) -> Kind {
    Kind { name: "kafka", summary: "Consumes [Kafka topics](streams.md#kafka).", options: &[OPTIONS, OF_SOURCE], open }
}

pub const fn destination(open: fn(&mut crate::Options) -> anyhow::Result<crate::DestinationFactory>) -> Kind {
    Kind {
        name: "kafka",
        summary: "Produces a record to a [Kafka topic](streams.md#kafka) for each message.",
        options: &[OPTIONS, OF_DESTINATION],
        open: Open::Destination { open, batch: 1000 },
    }
}
