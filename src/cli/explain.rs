//! `keelson explain`.

use std::fs::File;
use std::io::{ErrorKind, IsTerminal};
use std::path::{Path, PathBuf};

use super::{Exit, Format, Global, findings, print};
use crate::diagnose::catalogue::{self, Cause};
use crate::diagnose::finding::{Finding, Severity};
use crate::diagnose::logs;
use crate::error::{Error, Result};

/// Name the likely causes in a log, or describe one cause
///
/// Reads the output of kubeadm, the kubelet, the control plane, Kubespray or OpenShift's bootkube. It needs no
/// inventory and no network.
#[derive(clap::Args)]
pub(crate) struct Args {
    /// A log file, - for standard input, or the id of a cause such as lb-hairpin
    #[arg(value_name = "FILE|-|CAUSE")]
    subject: PathBuf,
}

pub(crate) fn run(global: &Global, Args { subject }: Args) -> Result<Exit> {
    if let Some(cause) = subject.to_str().and_then(catalogue::find).filter(|_| !subject.is_file()) {
        describe(global.output, cause);
        return Ok(Exit::Success);
    }
    let found = if subject == Path::new("-") {
        if std::io::stdin().is_terminal() {
            print::note("Paste the log, then press Ctrl-D.");
        }
        logs::explain(std::io::stdin().lock()).map_err(|error| error.within("cannot read standard input"))?
    } else {
        logs::explain(open(&subject)?).map_err(|error| error.within(format!("cannot read {}", subject.display())))?
    };
    findings::show(global.output, &found);
    if global.output == Format::Text {
        print::out(&match found.first() {
            Some(first) => format!("\nnext: keelson explain {}\n", first.id),
            None => "No known cause shows in this log.\n".to_owned(),
        });
    }
    Ok(Exit::Success)
}

fn open(path: &Path) -> Result<File> {
    File::open(path).map_err(|error| {
        let name = path.display().to_string();
        if error.kind() != ErrorKind::NotFound {
            return Error::usage(format!("cannot read {name}: {error}"));
        }
        Error::usage(format!("there is no file or cause named {name}")).with_fix(match catalogue::nearest(&name) {
            Some(cause) => format!("did you mean {}?", cause.id),
            None => {
                "name a log file, - for standard input, or a cause from docs/reference/troubleshooting.md".to_owned()
            }
        })
    })
}

fn describe(format: Format, cause: &'static Cause) {
    let Cause { id, summary, explanation, probe, command, reading, fix, .. } = cause;
    let confirm = format!("{command}\n{reading}");
    match format {
        Format::Text => {
            let entries = [("why:", explanation.as_str()), ("probe:", probe), ("try:", &confirm), ("fix:", fix)];
            print::out(&format!("{id}: {summary}\n{}", findings::labelled(&entries)));
        }
        Format::Json => {
            let (evidence, fix) = (explanation.clone(), format!("{fix}\nTo confirm: {confirm}"));
            findings::show(format, &[Finding { id, severity: Severity::Error, hosts: Vec::new(), evidence, fix }]);
        }
    }
}
