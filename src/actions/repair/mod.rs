//! Finishing what is half done, and starting what has stopped.

mod finish;
mod register;
mod start;
mod tidy;

pub(super) const ACTIONS: super::Actions = &[
    ("tidy-host", &tidy::Tidy),
    ("register-nodes", &register::Register),
    ("finish-node", &finish::Finish),
    ("recover-control-plane", &start::Recover),
];
