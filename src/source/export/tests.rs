use serde_json::json;

use super::csv::Table;
use super::*;

fn table(text: &str) -> Vec<Record> {
    let mut records = Vec::new();
    let table = Table::find(text.as_bytes()).unwrap();
    assert_eq!(table.read(&mut text.as_bytes(), &mut |record, _| records.push(record)).unwrap(), 0);
    records
}

#[test]
fn a_table_is_read_as_spreadsheets_save_it() {
    let expected = table("@timestamp,message\n2025-03-11T06:00:00Z,\"it \"\"broke\"\", badly\"\n");
    assert_eq!(expected[0].text, "it \"broke\", badly");
    for text in [
        "sep=;\r\nMessage;Time\r\n\"it \"\"broke\"\", badly\";2025-03-11T06:00:00Z\r\n;\r\n",
        "My search\n\n_time\t_raw\n1741672800000\tit \"broke\", badly\n_time\t_raw\n",
        "timestamp, message\n2025-03-11T06:00:00Z,it \"broke\", badly",
    ] {
        assert_eq!(table(text), expected, "{text}");
    }
    assert_eq!(Table::find(b"name,message\n"), None);
}

#[test]
fn an_ambiguous_date_is_not_guessed() {
    let [record] = &table("time,message\n03/11/2025 06:00:00,x\n")[..] else {
        panic!("one row is one record")
    };
    assert_eq!((record.stamp, record.unclear_time.as_deref()), (None, Some("03/11/2025 06:00:00")));
}

#[test]
fn a_shippers_record_inside_the_stores_gives_the_pod_and_the_node() {
    let pod = json!({"pod_name": "web-0", "namespace_name": "shop", "container_name": "app", "host": "ash"});
    let message = json!({"log": "it broke\n", "stream": "stderr", "kubernetes": pod}).to_string();
    let mut found = Vec::new();
    records(&json!({"timestamp": 1741672800000_u64, "message": message}), &mut |record| found.push(record));
    let [Record { text, host, program, pod, stamp, .. }] = &found[..] else {
        panic!("one event is one record")
    };
    assert_eq!((&**text, host.as_deref(), program.as_deref()), ("it broke", Some("ash"), Some("app")));
    assert_eq!((&*pod.as_ref().unwrap().name, stamp.is_some()), ("web-0", true));
}

#[test]
fn a_programs_own_lines_are_no_export() {
    for line in [
        r#"{"ts":1741672800000.25,"caller":"a.go:1","msg":"it broke","node":"ash","message":"x"}"#,
        r#"{"log":"it broke\n","stream":"stderr","time":"2025-03-11T06:00:00Z"}"#,
        r#"{"MESSAGE":"it broke","_HOSTNAME":"ash","__REALTIME_TIMESTAMP":"1741672800000000"}"#,
        "2025-03-11T06:00:00.000Z\terror\tit broke",
    ] {
        assert!(!lines::start_in(line.as_bytes()), "{line}");
    }
}
