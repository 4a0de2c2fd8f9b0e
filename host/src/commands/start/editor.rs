//! An editor's session, on stdio or through a relay. It moves to another project when its root does.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;
use bx_core::{Caller, Catalog, Dispatcher, Session};
use bx_protocol::Options;
use futures::FutureExt;
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::timeout;
use tokio_util::task::AbortOnDropHandle;

use super::project_key::ProjectKey;
use super::projects::Projects;

/// One session's use of a project.
struct Membership {
    project: Arc<Dispatcher>,
    /// Copies the project's catalogs to the session.
    _forwarder: AbortOnDropHandle<()>,
}

/// A session in `work_dir`. Its project stays open as long as the options do.
pub async fn session(
    projects: Arc<Projects>,
    work_dir: &Path,
    follows_roots: bool,
) -> Result<(Session, Options)> {
    let project = open(&projects, work_dir).await?;
    let published = watch::Sender::default();
    let dispatcher = Dispatcher {
        catalog: published.subscribe(),
        ..Dispatcher::clone(&project)
    };
    let session = Session::new(dispatcher.into(), Caller::LOCAL.into(), work_dir.into());
    let membership = Arc::new(Mutex::new(join(project, &published)));
    let enter = move |folder: PathBuf| {
        let (projects, published) = (projects.clone(), published.clone());
        let membership = membership.clone();
        async move {
            let opened = open(&projects, &folder).await;
            let project = opened.map_err(|error| format!("{error:#}"))?;
            if !Arc::ptr_eq(&project, &membership.lock().project) {
                let known = plugin_names(&published.borrow());
                let limit = projects.current().config.supervisor.load_timeout;
                let _ = timeout(limit, wait_for_plugins(&known, &project)).await;
                *membership.lock() = join(project, &published);
            }
            Ok(folder)
        }
        .boxed()
    };
    let options = Options {
        work_dir_from_roots: follows_roots,
        enter_work_dir: Some(Arc::new(enter)),
        ..Options::default()
    };
    Ok((session, options))
}

async fn open(projects: &Projects, work_dir: &Path) -> Result<Arc<Dispatcher>> {
    (projects.open(&ProjectKey::local(work_dir.to_owned()), 0, None)).await
}

/// A client that moves to its root is about to call a tool that it knows, which may be slow to load.
async fn wait_for_plugins(names: &[String], project: &Dispatcher) {
    let has_all = |catalog: &Arc<Catalog>| {
        let served = plugin_names(catalog);
        names.iter().all(|name| served.contains(name))
    };
    let _ = project.catalog.clone().wait_for(has_all).await;
}

fn join(project: Arc<Dispatcher>, published: &watch::Sender<Arc<Catalog>>) -> Membership {
    let (mut catalog, published) = (project.catalog.clone(), published.clone());
    published.send_replace(catalog.borrow_and_update().clone());
    let forward = async move {
        while catalog.changed().await.is_ok() {
            published.send_replace(catalog.borrow_and_update().clone());
        }
    };
    Membership {
        project,
        _forwarder: AbortOnDropHandle::new(tokio::spawn(forward)),
    }
}

fn plugin_names(catalog: &Catalog) -> Vec<String> {
    catalog.plugins.iter().map(|it| it.name.clone()).collect()
}
