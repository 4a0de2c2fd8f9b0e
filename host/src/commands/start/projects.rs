//! The plugins of each work dir that a stdio session uses.
//!
//! What a plugin offers can depend on its work dir, so each work dir has a supervisor of its own.
//! Sessions in one work dir share it, and it ends with all its plugins once none of them is left.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};
use std::time::Duration;

use anyhow::Result;
use bx_core::{Catalog, Session};
use bx_protocol::Options;
use bx_supervisor::START_PATIENCE;
use futures::FutureExt;
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::sync::{OnceCell, watch};
use tokio::time::{sleep, timeout};
use tokio_util::task::AbortOnDropHandle;

use crate::commands::{load_plugins, report_start};
use crate::config::Config;

pub struct Projects {
    config: Config,
    open: Mutex<Vec<Weak<Project>>>,
}

struct Project {
    work_dir: PathBuf,
    running: OnceCell<Running>,
}

struct Running {
    catalog: watch::Receiver<Arc<Catalog>>,
    _supervisor: AbortOnDropHandle<()>,
}

/// One session's use of a project.
struct Membership {
    project: Arc<Project>,
    /// How long the project outlasts this, so that an editor's restart does not restart it.
    linger: Duration,
    /// Copies the project's catalogs to the session.
    _forwarder: AbortOnDropHandle<()>,
}

impl Projects {
    pub fn new(config: Config) -> Arc<Self> {
        let open = Mutex::default();
        Arc::new(Self { config, open })
    }

    /// A session in `work_dir`. Its project stays open as long as the options do.
    pub async fn session(
        self: Arc<Self>,
        work_dir: &Path,
        follows_roots: bool,
    ) -> Result<(Session, Options)> {
        let (project, catalog) = self.open(work_dir).await?;
        let published = watch::Sender::default();
        let session = self.config.session(published.subscribe(), work_dir);
        let membership = Arc::new(Mutex::new(self.join(project, catalog, &published)));
        let late_tools_only = self.config.late_tools_only;
        let enter = move |folder: PathBuf| {
            let (this, published, membership) =
                (self.clone(), published.clone(), membership.clone());
            async move {
                let opened = this.open(&folder).await;
                let (project, mut catalog) = opened.map_err(|error| format!("{error:#}"))?;
                if !Arc::ptr_eq(&project, &membership.lock().project) {
                    let known = plugin_names(&published.borrow());
                    this.wait_for_plugins(&known, &mut catalog).await;
                    *membership.lock() = this.join(project, catalog, &published);
                }
                Ok(folder)
            }
            .boxed()
        };
        let options = Options {
            work_dir_from_roots: follows_roots,
            enter_work_dir: Some(Arc::new(enter)),
            late_tools_only,
            ..Options::default()
        };
        Ok((session, options))
    }

    async fn open(&self, work_dir: &Path) -> Result<(Arc<Project>, watch::Receiver<Arc<Catalog>>)> {
        let project = self.find_or_add(work_dir);
        let load = || async {
            let config = self.config.in_work_dir(&project.work_dir);
            let views = std::slice::from_ref(&config.sets);
            let supervisor = load_plugins(&config, views, START_PATIENCE).await?;
            report_start(&supervisor)?;
            anyhow::Ok(Running {
                catalog: supervisor.catalog(&config.sets),
                _supervisor: AbortOnDropHandle::new(tokio::spawn(supervisor.follow())),
            })
        };
        let catalog = project.running.get_or_try_init(load).await?.catalog.clone();
        Ok((project, catalog))
    }

    /// Links are not resolved. If one came to point elsewhere, it would take other sessions along.
    fn find_or_add(&self, work_dir: &Path) -> Arc<Project> {
        let mut open = self.open.lock();
        open.retain(|project| project.strong_count() > 0);
        let is_same = |it: &Arc<Project>| it.work_dir == work_dir;
        let found = open.iter().filter_map(Weak::upgrade).find(is_same);
        found.unwrap_or_else(|| {
            let (work_dir, running) = (work_dir.to_owned(), OnceCell::new());
            let project = Arc::new(Project { work_dir, running });
            open.push(Arc::downgrade(&project));
            project
        })
    }

    /// A client that moves to its root is about to call a tool that it knows, which may be slow to load.
    async fn wait_for_plugins(
        &self,
        names: &[String],
        catalog: &mut watch::Receiver<Arc<Catalog>>,
    ) {
        let has_all = |catalog: &Arc<Catalog>| {
            let served = plugin_names(catalog);
            names.iter().all(|name| served.contains(name))
        };
        let limit = self.config.supervisor.load_timeout;
        let _ = timeout(limit, catalog.wait_for(has_all)).await;
    }

    fn join(
        &self,
        project: Arc<Project>,
        mut catalog: watch::Receiver<Arc<Catalog>>,
        published: &watch::Sender<Arc<Catalog>>,
    ) -> Membership {
        let published = published.clone();
        published.send_replace(catalog.borrow_and_update().clone());
        let forward = async move {
            while catalog.changed().await.is_ok() {
                published.send_replace(catalog.borrow_and_update().clone());
            }
        };
        Membership {
            project,
            linger: self.config.sharing.idle_timeout,
            _forwarder: AbortOnDropHandle::new(tokio::spawn(forward)),
        }
    }
}

fn plugin_names(catalog: &Catalog) -> Vec<String> {
    catalog.plugins.iter().map(|it| it.name.clone()).collect()
}

impl Drop for Membership {
    fn drop(&mut self) {
        if let Ok(runtime) = Handle::try_current() {
            let project = self.project.clone();
            runtime.spawn(sleep(self.linger).map(|()| drop(project)));
        }
    }
}
