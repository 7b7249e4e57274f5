//! Logs that were exported from Kibana, Elasticsearch, Splunk, Grafana, Loki or CloudWatch, as records.

pub mod csv;
mod fields;
pub mod json;
pub mod lines;
mod record;

pub use record::{Record, records};

#[cfg(test)]
mod tests;
