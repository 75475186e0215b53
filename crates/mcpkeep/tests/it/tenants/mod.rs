//! Many tenants in one store, with only what is in use in memory.

mod fairness;
mod quiet_agents;
mod register;
mod removal;
mod unused_agents;
