//! Each part by itself, on the seeded workload: `cargo bench`.
#![allow(clippy::unwrap_used, clippy::expect_used, reason = "a benchmark that cannot run should stop")]

use std::hint::black_box;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use jiff::Timestamp;
use nodehound::classify::{Catalogue, Classifier};
use nodehound::config::Settings;
use nodehound::diagnose::{Context, Scan};
use nodehound::host::Root;
use nodehound::model::{Line, LineSink, Origin, Signal, Trust};
use nodehound::source::journal::JournalFollower;
use nodehound::source::saved::{self, SavedSink, Summary};
use nodehound::source::{Follower, Start};

const LINES: u64 = 200_000;

fn workload(arguments: &[&str]) -> PathBuf {
    let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("benches/workload.py");
    let output = Command::new(script).args(arguments).output().expect("python3 is needed");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap().trim().into()
}

/// Wants every line or none, and does nothing with them.
struct Discard {
    wants_lines: bool,
}

impl LineSink for Discard {
    fn first_candidate(&self, bytes: &[u8]) -> Option<usize> {
        (self.wants_lines && !black_box(bytes).is_empty()).then_some(0)
    }

    fn line(&mut self, line: Line<'_>) {
        black_box(line);
    }
}

impl SavedSink for Discard {
    fn end_of_log(&mut self, summary: Summary) {
        assert_eq!(summary.lines, LINES);
    }
}

fn sources(criterion: &mut Criterion) {
    let dir = workload(&[]);
    let (root, text) = (Root::at(&dir, false).unwrap(), [dir.join("kubelet.log")]);
    let mut group = criterion.benchmark_group("source");
    group.throughput(Throughput::Elements(LINES)).sample_size(10);
    group.bench_function("journal", |bencher| {
        bencher.iter(|| {
            let start = Start { position: None, since: Timestamp::UNIX_EPOCH };
            let mut follower = JournalFollower::new(&root, &Settings::default(), start);
            while follower.read(&mut Discard { wants_lines: false }) {}
            assert_eq!(follower.health().lines_read, LINES);
        });
    });
    for (name, wants_lines) in [("text", false), ("text-and-envelopes", true)] {
        group.bench_function(name, |bencher| {
            bencher.iter(|| saved::read_all(&text, &mut Discard { wants_lines }).unwrap())
        });
    }
}

/// As the journal follower drives the classifier.
fn classify(catalogue: &Arc<Catalogue>, lines: &[&str], mut emit: impl FnMut(Signal)) {
    let origin = Origin { name: "kubelet.service".into(), trust: Trust::Node, pod: None };
    let mut classifier = Classifier::new(catalogue.clone(), |signal, _: &Line<'_>| emit(signal));
    for text in lines.iter().map(|line| line.as_bytes()) {
        if classifier.first_candidate(text).is_some() {
            classifier.line(Line {
                origin: &origin,
                text,
                time: Some(Timestamp::UNIX_EPOCH),
                host: None,
                program: Some("kubelet"),
                number: 0,
            });
        }
    }
}

fn rules(criterion: &mut Criterion) {
    let settings = Settings::default();
    criterion
        .bench_function("catalogue/load", |bencher| bencher.iter(|| Catalogue::load(&settings).unwrap()));
    let catalogue = Arc::new(Catalogue::load(&settings).unwrap());
    for (name, arguments) in [("usual", &[][..]), ("worst", &["--worst", "--size=0.1"])] {
        let text = std::fs::read_to_string(workload(arguments).join("kubelet.log")).unwrap();
        let lines: Vec<_> = text.lines().collect();
        let mut group = criterion.benchmark_group(name);
        group.throughput(Throughput::Elements(lines.len() as u64)).sample_size(10);
        group.bench_function("prefilter", |bencher| {
            let classifier = Classifier::new(catalogue.clone(), |_, _: &Line<'_>| {});
            bencher
                .iter(|| lines.iter().filter_map(|line| classifier.first_candidate(line.as_bytes())).count());
        });
        group.bench_function("classify", |bencher| {
            bencher.iter(|| classify(&catalogue, &lines, |signal| _ = black_box(signal)));
        });
        let mut signals = Vec::new();
        classify(&catalogue, &lines, |signal| signals.push(signal));
        group.bench_function("diagnose", |bencher| {
            bencher.iter(|| {
                let mut scan = Scan::new(Context::new(&catalogue.reasons, &settings));
                signals.iter().for_each(|signal| scan.observe(signal, None));
                scan.report()
            });
        });
    }
}

criterion_group!(parts, sources, rules);
criterion_main!(parts);
