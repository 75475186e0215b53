//! The crash sweep: each operation is spoiled at each of its writes in turn, on both real stores.
//!
//! After any fault, what was acknowledged is whole, what was not is whole or absent, and asking
//! again finishes it. `MCPKEEP_SWEEP=pairs` tries every pair of crashes, which takes minutes.

mod bridge;
mod case;
mod disk;
mod driver;
mod fault;
mod grants;
mod rekeying;
mod rotation;
mod servers;

use self::disk::Disk;
use self::driver::sweep;
use self::grants::{Refresh, SignIn};
use self::rekeying::{RekeyFile, RekeyGiven};
use self::servers::{Add, Reconcile, Remove};

macro_rules! sweeps {
    ($disk:expr $(, #[$ignore:meta])?) => {
        use super::*;

        #[test]
        $(#[$ignore])?
        fn convergence_an_add_is_whole_after_a_fault_at_any_write() {
            sweep::<Add>($disk);
        }

        #[test]
        $(#[$ignore])?
        fn live_links_a_sign_in_is_whole_after_a_fault_at_any_write() {
            sweep::<SignIn>($disk);
        }

        #[test]
        $(#[$ignore])?
        fn one_refresh_a_refresh_is_whole_after_a_fault_at_any_write() {
            sweep::<Refresh>($disk);
        }

        #[test]
        $(#[$ignore])?
        fn convergence_a_reconcile_is_whole_after_a_fault_at_any_write() {
            sweep::<Reconcile>($disk);
        }

        #[test]
        $(#[$ignore])?
        fn removed_stays_removed_after_a_fault_at_any_write() {
            sweep::<Remove>($disk);
        }

        #[test]
        $(#[$ignore])?
        fn secrets_stay_put_a_rekey_is_whole_after_a_fault_at_any_write() {
            sweep::<RekeyGiven>($disk);
            sweep::<RekeyFile>($disk);
        }
    };
}

mod sqlite {
    sweeps!(Disk::sqlite());

    /// The limit on file size is the whole process's, so this test runs itself in a child.
    #[cfg(unix)]
    #[test]
    fn outages_lose_nothing_when_the_disk_fills_at_any_write() {
        const ALONE: &str = "MCPKEEP_TEST_IS_ALONE";
        if std::env::var_os(ALONE).is_some() {
            return sweep_full_disk(Disk::sqlite);
        }
        let child = std::process::Command::new("sh")
            .args(["-c", r#"trap '' XFSZ; exec "$0" --exact "$1" --nocapture"#])
            .arg(std::env::current_exe().unwrap())
            .arg(std::thread::current().name().unwrap())
            .env(ALONE, "1")
            .output()
            .unwrap();
        let said = String::from_utf8_lossy(&[child.stdout, child.stderr].concat()).into_owned();
        println!("{said}");
        assert!(child.status.success() && said.contains("1 passed"));
    }

    #[test]
    #[ignore = "needs MCPKEEP_TEST_SMALL_DISK: a folder on a small file system of its own"]
    fn outages_lose_nothing_when_a_small_file_system_fills_at_any_write() {
        let folder = std::env::var_os("MCPKEEP_TEST_SMALL_DISK").expect("a folder");
        sweep_full_disk(|| Disk::sqlite_on_small_file_system(folder.as_ref()));
    }
}

mod postgres {
    sweeps!(Disk::postgres(), #[ignore = "needs PostgreSQL: run `scripts/test postgres`"]);

    #[test]
    #[ignore = "needs PostgreSQL: run `scripts/test postgres`"]
    fn outages_lose_nothing_when_the_disk_fills_at_any_write() {
        sweep_full_disk(Disk::postgres);
    }
}

fn sweep_full_disk(open: impl FnOnce() -> Disk) {
    let disk = open();
    driver::sweep_full_disk::<Add>(&disk);
    driver::sweep_full_disk::<SignIn>(&disk);
    driver::sweep_full_disk::<Refresh>(&disk);
    driver::sweep_full_disk::<Reconcile>(&disk);
    driver::sweep_full_disk::<Remove>(&disk);
    driver::sweep_full_disk::<RekeyGiven>(&disk);
    driver::sweep_full_disk::<RekeyFile>(&disk);
}
