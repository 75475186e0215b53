//! The public handles: a [`ManagerBuilder`] opens a [`Manager`], which has [`Tenant`]s, which have
//! [`Agent`]s. They hold no logic of their own.

mod agent;
mod builder;
mod calls;
mod gateway;
mod manager;
mod tenant;

pub use self::agent::Agent;
pub use self::builder::ManagerBuilder;
pub use self::calls::Calls;
pub use self::gateway::Gateway;
pub use self::manager::Manager;
pub use self::tenant::Tenant;
