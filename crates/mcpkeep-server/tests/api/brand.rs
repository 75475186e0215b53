//! The operator's name and logo.

use mcpkeep_server::{Brand, HttpOptions};
use mcpkeep_testkit::{Request, TestIssuer};
use serde_json::json;

use crate::service::Service;

const NAME: &str = "A & <B>";
const LOGO: &str = "<svg><script/></svg>";

#[tokio::test]
async fn pages_and_providers_get_the_operators_name_and_logo() {
    let brand = Brand::default().with_name(NAME).unwrap();
    let brand = brand.with_logo("SVG", LOGO.into()).unwrap();
    let service = Service::start_with(
        |options: &mut HttpOptions| options.brand = brand,
        |builder| {
            builder
                .client_name(NAME)
                .logo_url("https://keep.test/oauth/logo")
        },
    );
    let service = service.await;
    let get = async |path| service.visit("GET", path, "").await.0;
    for page in ["/", "/oauth/authorize", "/oauth/callback"] {
        let page = get(page).await.body;
        assert!(
            page.contains("A &amp; &lt;B&gt;</title>") && !page.contains(NAME),
            "{page}"
        );
    }
    for (path, policy) in [
        ("/assets/logo.svg", "script-src 'self'"),
        ("/oauth/logo", "sandbox"),
    ] {
        let logo = get(path).await;
        assert_eq!(logo.body, LOGO);
        assert!(
            logo.header("content-security-policy")
                .unwrap()
                .contains(policy)
        );
    }
    assert_eq!(
        get("/oauth/logo")
            .await
            .header("cross-origin-resource-policy"),
        None
    );

    let issuer = service.issuer(TestIssuer::builder());
    let _server = service.add_box(|it| it.protected_by(&issuer)).await;
    let registration = issuer.wait_for(Request::is_registration).await;
    for client in [&*registration.json, &get("/oauth/client.json").await.json()] {
        assert_eq!(client["client_name"], json!(NAME));
        assert!(
            client["logo_uri"]
                .as_str()
                .unwrap()
                .ends_with("/oauth/logo")
        );
    }
    for extension in ["html", "png"] {
        assert!(Brand::default().with_logo(extension, LOGO.into()).is_err());
    }
    assert!(Brand::default().with_logo("", b"\x89PNG".into()).is_ok());
}
