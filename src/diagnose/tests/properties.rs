//! Seeded properties of `scan`.

use super::*;

const LINES: [&str; 8] =
    ["cause /a", "cause", "symptom", "symptom", "symptom: why", "forged", "well", "quiet"];

/// A log as the time and the text of each line. Most pauses are short, so that holds are served.
fn logs() -> impl Strategy<Value = Vec<(i64, &'static str)>> {
    let pause = prop_oneof![8 => 1..40_i64, 1 => 60..900_i64];
    prop::collection::vec((pause, prop::sample::select(&LINES[..])), 1..120).prop_map(|lines| {
        let add_up = |second: &mut i64, (pause, text)| {
            *second += pause;
            Some((*second, text))
        };
        lines.into_iter().scan(0, add_up).collect()
    })
}

fn scan(files: &[&[(i64, &str)]]) -> Vec<Problem> {
    let mut scan = Scan::new(Context::new(&SETUP.1.reasons, &SETUP.0));
    for lines in files {
        for (second, text) in *lines {
            classify(*second, text, Trust::Node, |signal| scan.observe(&signal, None));
        }
        let [start, end] = [lines.first(), lines.last()].map(|line| line.map(|(second, _)| at(*second)));
        scan.end_of_log(SavedLog { start, end, ..SavedLog::default() });
    }
    scan.report().problems
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn neither_cutting_a_log_nor_the_order_of_its_files_changes_scan(
        log in logs(),
        cuts in any::<[prop::sample::Index; 2]>(),
        order in Just(vec![0, 1, 2]).prop_shuffle(),
    ) {
        let mut cuts = cuts.map(|cut| cut.index(log.len() + 1));
        cuts.sort();
        let parts = [&log[..cuts[0]], &log[cuts[0]..cuts[1]], &log[cuts[1]..]];
        let files: Vec<_> = order.iter().map(|index| parts[*index]).collect();
        prop_assert_eq!(scan(&files), scan(&[&log]));
    }

    #[test]
    fn scan_agrees_with_the_daemon_on_the_same_lines(log in logs()) {
        let mut daemon = Node::default();
        let mut lines = log.iter().peekable();
        for second in log[0].0..=log[log.len() - 1].0 {
            daemon.timeline.cover("log", at(second), at(second));
            match lines.next_if(|(time, _)| *time == second) {
                Some((_, text)) => daemon.log(second, text),
                // The daemon goes round at least this often.
                None if second % 5 == 0 => daemon.tick(second),
                None => {}
            }
        }
        let (mut open, resolved): (Vec<_>, Vec<_>) = scan(&[&log]).into_iter().partition(|problem| problem.state == State::Open);
        // Where the input ends, scan also reports what the daemon would still be waiting on.
        let waits = daemon.timeline.episodes().iter().any(|episode| !episode.has_served_hold());
        if !waits {
            prop_assert_eq!(&open, &daemon.problems());
        }
        open.retain(|problem| !problem.provisional && !waits);
        for problem in open.iter().chain(&resolved) {
            let announcement = format!(" opened {}", problem.reason);
            prop_assert!(daemon.news.iter().any(|news| news.ends_with(&announcement)), "{:?} in {:?}", problem, daemon.news);
        }
    }
}
