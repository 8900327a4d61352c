//! Keelson turns an inventory of SSH hosts into a highly available kubeadm cluster.

#[cfg(not(unix))]
compile_error!(
    "Keelson runs on Linux and macOS. On Windows, use it in WSL: https://learn.microsoft.com/windows/wsl/install"
);

mod actions;
mod addons;
mod artifacts;
mod backup;
mod balancer;
mod certificate;
mod cli;
mod clients;
mod decide;
mod diagnose;
mod encoding;
mod engine;
mod error;
mod exit;
mod files;
mod host;
mod inventory;
mod kubeadm;
mod model;
mod observe;
mod plan;
mod reconcile;
mod secret;
mod shared;
#[cfg(test)]
mod simulation;
mod ssh;
mod state;
mod template;
#[cfg(test)]
mod testing;
mod versions;
mod web;

fn main() -> std::process::ExitCode {
    cli::main()
}
