//! Steps that change what a balancer sends where, or how a node reaches the endpoint.

mod add;
mod configure;
pub(super) mod detour;
mod drain;
pub(crate) mod membership;
pub(crate) mod prune;
mod redirect;
mod relay;
mod remove;
mod retire;
pub(super) mod rotation;
mod seed;
pub(super) mod withdraw;

pub(super) const ACTIONS: super::Actions = &[
    ("balancer-configure", &configure::Configure),
    ("balancer-retire", &retire::Retire),
    ("balancer-relay", &relay::Relay),
    ("balancer-seed", &seed::Seed),
    ("balancer-drain", &drain::Drain),
    ("endpoint-answers", &add::EndpointAnswers),
    ("balancer-add", &add::Add),
    ("balancer-withdraw", &withdraw::Withdraw),
    ("balancer-return", &add::Return),
    ("balancer-remove", &remove::Remove),
    ("balancer-prune", &remove::Prune),
    ("start-detour", &detour::Start),
    ("end-detour", &detour::End),
    ("redirect-to-self", &redirect::Redirect),
];
