//! `weave diff --fail-above` and `--fail-below` fail unless the reports prove that a change is within its limit.

use crate::session::Session;
use serde_json::{Value, json};

fn create_report(ended: Value, state: Value) -> String {
    json!({ "format": 1, "ended": ended, "state": state }).to_string()
}

/// An empty `expected_error` means that the gate passes.
#[track_caller]
fn assert_gate(old_report: &str, new_report: &str, gate: &str, expected_error: &str) {
    let mut session = Session::with_files(&[("old.json", old_report), ("new.json", new_report)]);
    let output = session.run_weave(&format!("diff old.json new.json {gate}"), i32::from(!expected_error.is_empty()));
    assert!(session.transcript.contains(expected_error), "{}", session.transcript);
    assert!(output.contains("a.other: 1, unchanged"), "the comparison is written first: {}", session.transcript);
}

#[test]
fn gates_limit_the_change_of_a_total() {
    let create_total = |total: Value| create_report(Value::Null, json!({ "a.total": total, "a.other": 1 }));
    for (old_total, new_total, gate, expected_error) in [
        (json!(100), json!(98), "--fail-below total=2%", ""),
        (json!(100), json!(97), "--fail-below total=2%", "a.total is down by more than 2% (-3.00%)"),
        (json!(100), json!(97), "--fail-below total=2", "a.total is down by more than 2 (-3)"),
        (json!(100), json!(500), "--fail-below total=0", ""),
        (json!(100), json!(500), "--fail-below total=0 --fail-above total=2%", "is up by more than 2%"),
        (json!(-100), json!(-103), "--fail-below total=2%", "is down by more than 2%"),
        (json!(0), json!(0), "--fail-above total=0% --fail-below total=0%", ""),
        (json!(0), json!(1), "--fail-above total=900%", "is up by more than 900%"),
        (json!(u64::MAX - 1), json!(u64::MAX), "--fail-above total=0", "is up by more than 0 (+1)"),
        (json!(i64::MAX), json!(i64::MAX - 9), "--fail-below total=8", "is down by more than 8 (-9)"),
        (json!(100), json!(0), "--fail-above total=2%", "a.total went from 100 to 0"),
        (json!(100), json!([]), "--fail-below total=100%", "a.total went from 100 to 0"),
        (json!(1.5), json!("NaN"), "--fail-above total=2%", "has no finite numeric total in the new report"),
        (json!("inf"), json!("inf"), "--fail-below total=2%", "has no finite numeric total in the old report"),
        (json!(1), json!([{ "value": 1e308 }, { "value": 1e308 }]), "--fail-below total=0", "no finite numeric total"),
    ] {
        assert_gate(&create_total(old_total), &create_total(new_total), gate, expected_error);
    }
}

#[test]
fn gates_fail_for_a_missing_state() {
    let complete_report = create_report(Value::Null, json!({ "a.total": 5, "a.other": 1 }));
    let partial_report = create_report(Value::Null, json!({ "a.other": 1 }));
    assert_gate(&complete_report, &partial_report, "--fail-above total=2%", "a.total is missing from the new report");
    assert_gate(&partial_report, &complete_report, "--fail-below total=2%", "a.total is missing from the old report");
    assert_gate(&complete_report, &partial_report, "--fail-above other=0", "");

    let mut session = Session::with_files(&[("run.json", &complete_report)]);
    for gate in ["absent=2%", "total=NaN", "total=inf%", "total="] {
        session.run_weave(&format!("diff run.json run.json --fail-below {gate}"), 2);
    }
}

#[test]
fn gates_fail_with_the_reason_for_an_omitted_state() {
    let complete = create_report(Value::Null, json!({ "a.total": 5, "a.other": 1 }));
    let partial = create_report(Value::Null, json!({ "a.other": 1 }));
    let omitting = json!({ "format": 1, "state": { "a.other": 1 }, "omitted": { "a.total": "no allocator\u{1b}" } });
    let omitting = omitting.to_string();
    for (old_report, new_report, side) in [
        (&complete, &omitting, "new"),
        (&partial, &omitting, "new"),
        (&omitting, &complete, "old"),
        (&omitting, &omitting, "old"),
    ] {
        let expected_error = format!("a.total is omitted from the {side} report: no allocator\\u{{1b}}");
        assert_gate(old_report, new_report, "--fail-above total=2%", &expected_error);
        assert_gate(old_report, new_report, "--fail-below a.total=2", &expected_error);
        assert_gate(old_report, new_report, "--fail-above other=0", "");
    }
}

#[test]
fn gates_fail_for_different_outcomes() {
    let trapped = |message: &str| json!({ "kind": "trapped", "message": message });
    let exited = |status: i32| json!({ "kind": "exited", "status": status });
    let interrupted = || json!({ "kind": "interrupted" });
    for (old_outcome, new_outcome, expected_error) in [
        (trapped("out of gas"), trapped("out of gas"), ""),
        (trapped("out of gas"), trapped("stop"), "the old one trapped (out of gas), and the new one trapped (stop)"),
        (exited(1), exited(2), "the runs ended differently"),
        (exited(0), json!({ "kind": "returned", "results": [] }), ""),
        (Value::Null, exited(0), ""),
        (Value::Null, trapped("stop"), "the old one has no recorded outcome"),
        (interrupted(), interrupted(), "both runs were interrupted"),
    ] {
        let [old_report, new_report] =
            [old_outcome, new_outcome].map(|outcome| create_report(outcome, json!({ "a.other": 1 })));
        assert_gate(&old_report, &new_report, "--fail-above other=2%", expected_error);
        assert_gate(&old_report, &new_report, "--fail-below other=2%", expected_error);
        assert_gate(&old_report, &new_report, "", "");
    }
}

#[test]
fn gate_fails_on_an_approximate_report() {
    let state = json!({ "a.total": 100, "a.other": 1 });
    let approximate = json!({ "format": 1, "ended": null, "state": state, "approximate": true }).to_string();
    let exact = create_report(Value::Null, state);
    assert_gate(&exact, &approximate, "--fail-above total=2%", "the new report is approximate");
}
