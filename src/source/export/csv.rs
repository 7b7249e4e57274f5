//! Exports as CSV, also after a spreadsheet has saved them again.

use std::io::{self, BufRead, Read};

use csv::{ByteRecord, ReaderBuilder};

use super::Record;
use super::fields::{self, Field, Fields};
use crate::source::envelope;

/// A title or a `sep=` line may stand above the header.
const MAX_LINES_ABOVE: usize = 8;
const DELIMITERS: [u8; 4] = *b",;\t|";

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Table {
    lines_above: usize,
    delimiter: u8,
}

impl Table {
    /// Finds a header with a column for the message, among the first lines of a file.
    pub fn find(head: &[u8]) -> Option<Self> {
        let lines = head.split(|byte| *byte == b'\n').take(MAX_LINES_ABOVE + 1);
        let untimed = lines.take_while(|line| envelope::open(line).stamp.is_none());
        untimed.enumerate().find_map(|(lines_above, line)| {
            let tables = DELIMITERS.map(|delimiter| Self { lines_above, delimiter });
            tables.into_iter().find(|table| table.is_header(line))
        })
    }

    fn is_header(self, line: &[u8]) -> bool {
        if !line.contains(&self.delimiter) {
            return false;
        }
        let Some(Ok(header)) = self.reader(line).into_byte_records().next() else { return false };
        let known: Vec<_> = columns(&header).into_iter().flatten().map(|(field, _)| field).collect();
        known.contains(&Field::Message)
            && known.iter().any(|field| matches!(field, Field::Time | Field::Host))
    }

    fn reader<R: Read>(self, input: R) -> csv::Reader<R> {
        ReaderBuilder::new().delimiter(self.delimiter).has_headers(false).flexible(true).from_reader(input)
    }

    /// Passes on each record with the number of its line. Returns how many rows had more cells than
    /// the header, which means that a message was not quoted.
    pub fn read(self, input: &mut dyn BufRead, take: &mut dyn FnMut(Record, u64)) -> io::Result<u64> {
        for _ in 0..self.lines_above {
            input.skip_until(b'\n')?;
        }
        let (mut reader, mut header, mut row) = (self.reader(input), ByteRecord::new(), ByteRecord::new());
        reader.read_byte_record(&mut header)?;
        let columns = columns(&header);
        let labels = header.iter().position(|name| matches!(name, b"labels" | b"_source"));
        let ends_in_message = matches!(columns.last(), Some(Some((Field::Message, _))));
        let mut misfits = 0;
        while reader.read_byte_record(&mut row)? {
            let mut cells: Vec<_> = row.iter().map(String::from_utf8_lossy).collect();
            if cells.iter().skip(columns.len()).any(|cell| !cell.is_empty()) {
                if ends_in_message {
                    let message =
                        cells.split_off(columns.len() - 1).join(&*char::from(self.delimiter).to_string());
                    cells.push(message.into());
                } else {
                    misfits += 1;
                }
            }
            let mut fields = Fields::default();
            for (field, cell) in
                columns.iter().zip(&cells).filter_map(|(field, cell)| Some(((*field)?, cell)))
            {
                fields.set(field, if field.0 == Field::Message { cell } else { cell.trim() });
            }
            labels.and_then(|at| cells.get(at)).into_iter().for_each(|labels| fields.add_labels(labels));
            let number = row.position().map_or(0, csv::Position::line) + self.lines_above as u64;
            // A header may be repeated where exports were joined.
            if let Some(record) = Record::of(fields).filter(|_| row != header) {
                take(record, number);
            }
        }
        Ok(misfits)
    }
}

fn columns(header: &ByteRecord) -> Vec<Option<(Field, usize)>> {
    header.iter().map(|name| fields::named(String::from_utf8_lossy(name).trim().trim_matches('"'))).collect()
}
