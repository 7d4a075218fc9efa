//! The calculator's backends agree with Rust, woven or unwoven, and report errors.

use samples::calculator::{Backend, Calculator, find_default_compiler};
use std::process::Command;

const WITHOUT_COMPILER: [Backend; 3] = [Backend::Interpret, Backend::Tree, Backend::Generate];

/// Returns a random expression and its value, which is `None` if it divides by zero.
fn generate_expression(random: &mut fastrand::Rng, depth: u32, values: &[i32]) -> (String, Option<i32>) {
    if depth == 0 || random.u32(..4) == 0 {
        let (index, number) =
            (random.usize(..values.len()), random.choice([0, 1, -1, 7, -3, i32::MIN, i32::MAX]).unwrap());
        return if random.bool() {
            (format!("${index}"), Some(values[index]))
        } else {
            (number.to_string(), Some(number))
        };
    }
    let ((left, a), (right, b)) =
        (generate_expression(random, depth - 1, values), generate_expression(random, depth - 1, values));
    let operator = random.choice(['+', '-', '*', '/']).unwrap();
    let apply = |(a, b): (i32, i32)| match operator {
        '+' => Some(a.wrapping_add(b)),
        '-' => Some(a.wrapping_sub(b)),
        '*' => Some(a.wrapping_mul(b)),
        _ => (b != 0).then(|| a.wrapping_div(b)),
    };
    (format!("{left} {right} {operator}"), a.zip(b).and_then(apply))
}

fn assert_backends_agree(backends: &[Backend]) {
    let (random, engine) = (&mut fastrand::Rng::with_seed(6), wasmtime::Engine::default());
    for case in 0..60 {
        let values = [random.i32(..), random.i32(-3..4), -1];
        let (text, expected) = if case == 0 {
            ("-2147483648 $2 /".to_owned(), Some(i32::MIN))
        } else {
            generate_expression(random, 4, &values)
        };
        for backend in backends {
            let mut module = backend.build_module(&text, &find_default_compiler()).unwrap();
            if case % 2 == 1 {
                module = samples::experiments::weave_file(&module, "../aspects/count.toml", &Default::default())
                    .unwrap()
                    .wasm;
            }
            let actual =
                Calculator::new(&engine, &module, &text).unwrap().evaluate(&values).map_err(|error| error.to_string());
            assert_eq!(actual, expected.ok_or("division by zero".to_owned()), "{backend:?} on {text} with {values:?}");
        }
    }
    let text = "$0 3 + $1 * $2 /";
    for backend in backends {
        let module = backend.build_module(text, &find_default_compiler()).unwrap();
        let mut calculator = Calculator::new(&engine, &module, text).unwrap();
        for evaluation_count in [0, 1, 100] {
            let expected: i32 = (0..evaluation_count).map(|value| (value + 3) * 6 / 5).sum();
            let actual = calculator.sum_evaluations(&[9, 6, 5], evaluation_count as u32).unwrap();
            assert_eq!(actual, expected, "{backend:?} with evaluation_count {evaluation_count}");
        }
    }
}

#[test]
fn three_backends_agree() {
    assert_backends_agree(&WITHOUT_COMPILER);
}

#[test]
#[ignore = "needs clang, or the compiler in $CLANG"]
fn all_four_backends_agree() {
    assert_backends_agree(&Backend::ALL);
}

/// Returns the exit status and both output streams. Asserts that no temporary file remains.
fn run_calculator(arguments: &[&str]) -> (i32, String) {
    let directory = tempfile::tempdir().unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_samples"));
    let output = command
        .arg("calculator")
        .args(arguments)
        .env("TMPDIR", directory.path())
        .current_dir(&directory)
        .output()
        .unwrap();
    assert_eq!(std::fs::read_dir(&directory).unwrap().count(), 0);
    (output.status.code().unwrap(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

#[test]
fn command_prints_value_or_error() {
    for backend in ["interpret", "tree", "generate"] {
        let run_calculator = |arguments: &[&str]| run_calculator(&[&["--backend", backend], arguments].concat());
        assert_eq!(run_calculator(&["4 $0 + $1 *", "3", "6"]), (0, "42\n".to_owned()));
        assert_eq!(run_calculator(&["-7 $0 /", "-2"]), (0, "3\n".to_owned()));
        assert_eq!(run_calculator(&["--evaluations", "4", "$0 $1 *", "0", "7"]), (0, "42\n".to_owned()));
        assert_eq!(run_calculator(&["4 +"]), (1, "error: `+` needs two operands before it\n".to_owned()));
        assert_eq!(run_calculator(&["$0 $1 +", "3"]), (1, "error: no value is given for $1\n".to_owned()));
        assert_eq!(run_calculator(&["1 $0 /", "0"]), (1, "error: division by zero\n".to_owned()));
    }
}

#[test]
#[cfg(unix)]
fn failing_compiler_output_is_reported_in_full() {
    let compiler = "sh -c 'yes error | head -n 100000 >&2; yes | head -n 100000; touch $TMPDIR/leftover; exit 3'";
    let (status, diagnostics) = run_calculator(&["--backend", "compile", "--compiler", compiler, "1"]);
    assert_eq!((status, diagnostics.lines().filter(|line| *line == "error").count()), (1, 100_000));
    assert!(
        run_calculator(&["--backend", "compile", "--compiler", "no-such-compiler", "1"])
            .1
            .contains("cannot run `no-such-compiler`")
    );
}
