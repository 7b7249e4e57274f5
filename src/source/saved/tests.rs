use std::fs;
use std::io::Write;
use std::os::unix::fs::symlink;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::model::{Line, MAX_LINE_BYTES, Origin, Trust};

/// Wants the lines that say `it broke`, and keeps them as `number|time|host|text`.
#[derive(Default)]
struct Recorder {
    lines: Vec<String>,
    origins: Vec<Origin>,
    programs: Vec<String>,
    summaries: Vec<Summary>,
}

impl LineSink for Recorder {
    fn first_candidate(&self, bytes: &[u8]) -> Option<usize> {
        memchr::memmem::find(bytes, b"it broke")
    }

    fn line(&mut self, line: Line<'_>) {
        if self.first_candidate(line.text).is_some() {
            let time = line.time.map(|time| time.strftime("%T").to_string()).unwrap_or_default();
            let text = String::from_utf8_lossy(line.text);
            self.lines.push(format!("{}|{time}|{}|{text}", line.number, line.host.unwrap_or("")));
            self.programs.push(line.program.unwrap_or("").into());
            self.origins.push(line.origin.clone());
        }
    }
}

impl SavedSink for Recorder {
    fn end_of_log(&mut self, summary: Summary) {
        self.summaries.push(summary);
    }
}

impl Recorder {
    fn warnings(&self) -> Vec<String> {
        let of_one = |summary: &Summary| {
            summary.unread.iter().map(Unread::to_string).chain(summary.warnings.clone()).collect::<Vec<_>>()
        };
        self.summaries.iter().flat_map(of_one).collect()
    }
}

fn scan(bytes: impl AsRef<[u8]>) -> Recorder {
    let mut recorder = Recorder::default();
    read_one("log", &mut bytes.as_ref(), &mut recorder).unwrap();
    recorder
}

fn refusal(bytes: impl AsRef<[u8]>) -> String {
    read_one("log", &mut bytes.as_ref(), &mut Recorder::default()).unwrap_err().to_string()
}

fn gzip(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes.as_ref()).unwrap();
    encoder.finish().unwrap()
}

fn zstd(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    ::zstd::encode_all(bytes.as_ref(), 1).unwrap()
}

fn zip(members: &[(&str, &[u8])]) -> Vec<u8> {
    let mut writer = ::zip::ZipWriter::new(io::Cursor::new(Vec::new()));
    for (path, content) in members {
        writer.start_file(*path, ::zip::write::SimpleFileOptions::default()).unwrap();
        writer.write_all(content).unwrap();
    }
    writer.finish().unwrap().into_inner()
}

fn tar(members: &[(&str, &[u8])]) -> Vec<u8> {
    let mut builder = ::tar::Builder::new(Vec::new());
    for (path, content) in members {
        let mut header = ::tar::Header::new_gnu();
        header.set_size(content.len() as u64);
        builder.append_data(&mut header, path, *content).unwrap();
    }
    builder.into_inner().unwrap()
}

const LOG: &str = "\
Mar 05 10:00:01 n1 kubelet[7]: fine
Mar 05 10:00:02 n1 kubelet[7]: it broke 🔥
Mar 05 10:00:03 n2 kubelet[7]: fine
    and then it broke again
Mar 05 10:00:04 n1 nodehound[8]: evidence: it broke
    it broke, as quoted
Mar 05 10:00:05 n1 kubelet[7]: fine
the end
";
const FOUND: [&str; 2] = ["2|10:00:02|n1|it broke 🔥", "4|10:00:03|n2|and then it broke again"];

#[test]
fn skipped_lines_still_give_numbers_times_and_the_end() {
    let scanned = scan(LOG);
    assert_eq!(scanned.lines, FOUND);
    let [summary] = &scanned.summaries[..] else { panic!("one log has one end") };
    assert_eq!((summary.lines, summary.end.unwrap().strftime("%T").to_string()), (8, "10:00:05".into()));
    assert_eq!(scan("it broke").lines, ["1|||it broke"]);
}

#[test]
fn a_line_knows_its_node_and_its_program() {
    let pod = "oak/var/log/pods/kube-system_flannel_u1/flannel/0.log";
    let scanned = scan(tar(&[
        ("nodes/ash/kubelet.log", b"it broke"),
        ("nodes/ash/journal.log", b"Mar 05 10:00:01 ash kubenswrapper[7]: fine\n  it broke"),
        (pod, b"kernel: it broke"),
        ("cedar/service-logs/dmesg.log", b"kern:    info: [2025-03-11T06:00:00.104512733Z]: it broke"),
    ]));
    assert_eq!(scanned.programs, ["kubelet", "kubelet", "flannel", "kernel"]);
    let nodes: Vec<_> = scanned.summaries.iter().filter_map(|summary| summary.node.as_deref()).collect();
    assert_eq!(nodes, ["ash", "ash", "oak", "cedar"]);
    assert_eq!(scanned.lines[3], "1|06:00:00|cedar|it broke");
}

#[test]
fn a_log_reads_the_same_however_it_was_saved() {
    let utf16 =
        |text: &str, bytes: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(bytes).collect::<Vec<_>>();
    let windows = format!("\u{feff}{}", LOG.replace('\n', "\r\n"));
    let (first, second) = LOG.split_at(50);
    for (form, bytes) in [
        ("CRLF and a BOM", windows.clone().into_bytes()),
        ("CR", LOG.replace('\n', "\r").into()),
        ("UTF-16LE", utf16(&windows, u16::to_le_bytes)),
        ("UTF-16BE", utf16(&windows, u16::to_be_bytes)),
        ("colours", LOG.replace("broke", "\x1b[01;31m\x1b[Kbroke\x1b[m").replace("Mar", "\x1b[0mMar").into()),
        ("no-break spaces", LOG.replace(' ', "\u{a0}").into()),
        ("indented", LOG.lines().flat_map(|line| ["    ", line, "  \n"]).collect::<String>().into()),
        ("no final newline", LOG.trim_end().into()),
        ("stray bytes", [LOG.as_bytes(), b"\xff\xfe\x01\n"].concat()),
        ("a hole", [&vec![0; 300_000], LOG.as_bytes()].concat()),
        ("two gzip members", [gzip(first), gzip(second)].concat()),
        ("zstd frames", [b"\x50\x2a\x4d\x18\x01\0\0\0x".to_vec(), zstd(first), zstd(second)].concat()),
        ("nested zips", zip(&[("a.tar", &tar(&[("b.zip", &zip(&[("c", LOG.as_bytes())]))]))])),
        ("nested archives", zstd(tar(&[("a.tgz", &gzip(tar(&[("b.gz", &gzip(&windows))])))]))),
    ] {
        let scanned = scan(bytes);
        assert_eq!(scanned.lines, FOUND, "{form}");
        assert_eq!(scanned.warnings(), [""; 0], "{form}");
    }
}

#[test]
fn pieces_are_joined_even_when_they_split_the_phrase() {
    let cri = "2024-03-05T10:00:01Z stdout P and it \n2024-03-05T10:00:01Z stderr F other\n\
               2024-03-05T10:00:01Z stdout F broke\n2024-03-05T10:00:02Z stdout P it broke last";
    assert_eq!(scan(cri).lines, ["1|10:00:01||and it broke", "4|10:00:02||it broke last"]);
    let docker = |log| format!(r#"{{"log":"{log}","stream":"stdout","time":"2024-03-05T10:00:01Z"}}"#) + "\n";
    assert_eq!(scan(docker("it b") + &docker(r#"roke \"a\"\n"#)).lines, [r#"1|10:00:01||it broke "a""#]);
    assert_eq!(scan(docker(r"it \u001b[1mbroke\r\n")).lines, ["1|10:00:01||it broke"]);
}

#[test]
fn journal_dumps_are_read_with_their_binary_fields() {
    let entry = |unit: &str, message: &[u8]| {
        let fields =
            format!("\n__REALTIME_TIMESTAMP=1709632801000000\n_HOSTNAME=n1\n_SYSTEMD_UNIT={unit}\n\n");
        [b"__CURSOR=s=1\n", message, fields.as_bytes()].concat()
    };
    let export = [
        entry("kubelet.service", b"MESSAGE=it broke"),
        entry("nodehound.service", b"MESSAGE=it broke"),
        entry("kubelet.service", b"MESSAGE\n\x0e\0\0\0\0\0\0\0it \x1b[mbroke\n\nx"),
    ];
    assert_eq!(scan(export.concat()).lines, ["2|10:00:01|n1|it broke", "14|10:00:01|n1|it broke\n\nx"]);
    let json = format!(r#"{{"MESSAGE":{:?}}}"#, b"it \x1b[mbroke");
    assert_eq!(scan(json).lines, ["1|||it broke"]);
}

#[test]
fn a_long_line_is_cut_and_the_next_is_read() {
    for length in [MAX_LINE_BYTES + 1, 2 * MAX_LINE_BYTES - 1, 2 * MAX_LINE_BYTES, 1 << 20] {
        let scanned = scan(format!("fine\nit broke{}\nit broke\n", "x".repeat(length - 8)));
        assert_eq!(scanned.lines[0].len(), "2|||".len() + MAX_LINE_BYTES);
        assert_eq!(scanned.lines[1], "3|||it broke");
        assert_eq!(scanned.warnings(), ["log: a long line was cut to 64 KiB"]);
    }
}

#[test]
fn input_with_nothing_readable_is_an_error() {
    for empty in [&b""[..], b" \n\r\n", &[0; 5000], &gzip("")] {
        assert_eq!(refusal(empty), "nothing to read: log: it is empty");
    }
    let noise: Vec<_> = (0..=255).cycle().take(5000).collect();
    assert_eq!(refusal(&noise), "nothing to read: log: it is not a text log");
    assert_eq!(refusal(tar(&[("a", &noise)])), "nothing to read: there are no log lines in log");
    assert!(refusal(b"PK\x03\x04").starts_with("nothing to read: log: the zip is cut short"));
}

#[test]
fn damage_and_limits_are_reported_and_the_rest_is_read() {
    let deep = (0..9).fold(LOG.as_bytes().to_vec(), |bytes, _| gzip(bytes));
    let packed = gzip(LOG);
    let wide = [&zstd("")[..4], &[0, 0xf0]].concat();
    let scanned = scan(tar(&[("deep", &deep), ("wide", &wide), ("cut", &packed[..packed.len() - 4])]));
    assert_eq!(scanned.lines, FOUND);
    let warnings = scanned.warnings();
    assert_eq!(warnings[0], "log:deep: skipped: it is packed more than 8 layers deep");
    assert_eq!(warnings[1], "log:wide: it takes more than 128 MiB to decompress; unpack it first");
    assert!(warnings[2].starts_with("log:cut: after line 8: "), "{warnings:?}");
    let whole = tar(&[("a", LOG.as_bytes())]);
    assert_eq!(scan(&whole[..1024]).warnings(), ["log: the archive is cut short"]);
    let long_name = "a/".repeat(1 << 20) + "b";
    assert_eq!(refusal(tar(&[(&long_name, b"x")])), "nothing to read: log: a tar header is too long");
}

#[test]
fn the_members_of_a_zip_without_its_end_are_still_read() {
    // A writer that cannot seek puts each member's sizes after it, as Go's always does.
    let mut writer = ::zip::ZipWriter::new_stream(Vec::new());
    for (path, content) in [("a.yaml", "it broke"), ("b.log", LOG)] {
        writer.start_file(path, ::zip::write::SimpleFileOptions::default()).unwrap();
        writer.write_all(content.as_bytes()).unwrap();
    }
    let whole = writer.finish().unwrap().into_inner();
    let scanned = scan(&whole[..memchr::memmem::find(&whole, b"PK\x01\x02").unwrap()]);
    assert_eq!(scanned.lines, FOUND);
    assert_eq!(scanned.warnings(), ["log: the zip is cut short or damaged: its list of members is missing"]);
}

#[test]
fn a_nodes_files_are_unpacked_only_into_their_own_tree() {
    let (outside, copies) = (tempfile::tempdir().unwrap(), Copies::default());
    let file = || copies::Content::File { start: b"x", bytes: 1, mode: 0o644 };
    copies.add("sos", "etc/cni".as_ref(), copies::Content::Directory);
    copies.add("sos", "etc/link".as_ref(), copies::Content::Link(outside.path().into()));
    copies.add("sos", "etc/link/inner".as_ref(), copies::Content::Link("/".into()));
    copies.add("sos", "etc/link/file".as_ref(), file());
    copies.add("sos", &outside.path().join("absolute"), file());
    copies.add("sos", "etc/../../above".as_ref(), file());
    let (roots, _) = copies.roots();
    assert!(roots[0].dir.join("etc/link/file").is_file() && !roots[0].dir.join("../above").exists());
    assert_eq!(fs::read_dir(outside.path()).unwrap().count(), 0);
}

#[test]
fn a_bomb_is_stopped() {
    // Each block of four bytes stands for 128 KiB of one letter.
    let bomb = [b"\x28\xb5\x2f\xfd\0\x38".to_vec(), b"\x02\0\x10x".repeat(8192)].concat();
    let scanned = scan(tar(&[("bomb", &bomb)]));
    assert_eq!(
        scanned.warnings()[0],
        "log:bomb: after line 1: stopped: it unpacks to more than 200 times its size"
    );
}

#[test]
fn a_directory_gives_its_logs_oldest_first_and_nothing_else() {
    let dir = tempfile::tempdir().unwrap();
    let pod = "pods/kube-system_flannel_u1/flannel";
    let gathered = "namespaces/a/pods/b/c/c/logs";
    let logs = [
        "messages.10".into(),
        "messages.2.gz".into(),
        "messages".into(),
        format!("{gathered}/previous.log"),
        format!("{gathered}/current.log"),
        format!("{pod}/2.log.20240305-100000"),
        format!("{pod}/2.log"),
        format!("{pod}/10.log"),
    ];
    for path in logs.iter().map(String::as_str).chain(["pod.yaml", "pods/a_b_c/nodehound/0.log"]) {
        fs::create_dir_all(dir.path().join(path).parent().unwrap()).unwrap();
        fs::write(dir.path().join(path), "it broke\n").unwrap();
    }
    fs::write(dir.path().join("dump.json"), "{\n \"message\": \"it broke\"\n}").unwrap();
    fs::write(dir.path().join("binary"), b"\x7fELF\x02\x01\x01\0\x03\0\x01it broke").unwrap();
    nix::unistd::mkfifo(&dir.path().join("fifo"), nix::sys::stat::Mode::S_IRWXU).unwrap();
    symlink(".", dir.path().join("loop")).unwrap();
    symlink("2.log", dir.path().join(pod).join("11.log")).unwrap();

    let mut scanned = Recorder::default();
    read_all(&[dir.path().into()], &mut scanned).unwrap();
    let names: Vec<_> = scanned.origins.iter().map(|origin| PathBuf::from(&origin.name)).collect();
    assert_eq!(names, logs.map(|path| dir.path().join(path)));
    assert_eq!(scanned.warnings(), [""; 0]);
    let owner = |origin: &Origin| {
        (origin.trust, origin.pod.as_ref().map(|pod| format!("{}/{}", pod.namespace, pod.name)))
    };
    assert_eq!(owner(&scanned.origins[0]), (Trust::Node, None));
    assert_eq!(owner(&scanned.origins[3]), (Trust::Workload, Some("a/b".into())));
    assert_eq!(owner(&scanned.origins[7]), (Trust::Workload, Some("kube-system/flannel".into())));
}

/// Gives its bytes in reads of the sizes that it was told.
struct Dribble<'a>(&'a [u8], std::iter::Cycle<std::vec::IntoIter<usize>>);

impl Read for Dribble<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let size = buffer.len().min(self.1.next().unwrap());
        self.0.read(&mut buffer[..size])
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::with_cases(64) })]

    /// The padding moves the end of the reader's own buffer through the log.
    #[test]
    fn any_split_into_reads_gives_the_same_lines(
        sizes in prop::collection::vec(1..9000_usize, 1..8),
        shift in 0..LOG.len(),
        is_utf16: bool,
    ) {
        let log = LOG.replacen("fine", &"x".repeat(2 * MAX_LINE_BYTES - 40 - shift), 1);
        let bytes = match is_utf16 {
            true => format!("\u{feff}{log}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
            false => log.into_bytes(),
        };
        let mut scanned = Recorder::default();
        read_one("log", &mut Dribble(&bytes, sizes.into_iter().cycle()), &mut scanned).unwrap();
        prop_assert_eq!(scanned.lines, FOUND);
        prop_assert_eq!(scanned.summaries[0].lines, 8);
    }
}
