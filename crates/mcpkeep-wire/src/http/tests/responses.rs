use std::time::Duration;

use mcpkeep_core::Code;
use mcpkeep_testkit::Reply;

use super::world::*;

#[tokio::test(start_paused = true)]
async fn a_media_type_has_no_parameters_and_no_capitals() {
    let (response, _site) =
        response_to(Reply::status(200).header("content-type", "Text/Event-Stream ; charset=UTF-8"))
            .await;
    assert_eq!(response.media_type(), Some("text/event-stream"));
    assert_eq!(response_to(Reply::status(202)).await.0.media_type(), None);
}

#[tokio::test(start_paused = true)]
async fn retry_after_is_seconds_or_a_date_and_is_bounded() {
    let now = "2030-01-01T00:00:00Z".parse().unwrap();
    let table = [
        ("120", Some(120)),
        ("Tue, 01 Jan 2030 00:01:30 GMT", Some(90)),
        ("Sun, 06 Nov 1994 08:49:37 GMT", Some(0)),
        ("99999999999999999999999", Some(86_400)),
        ("-5", None),
        ("soon", None),
    ];
    for (value, seconds) in table {
        let (response, _site) = response_to(Reply::status(429).header("retry-after", value)).await;
        assert_eq!(
            response.retry_after(now),
            seconds.map(Duration::from_secs),
            "{value}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_body_of_exactly_the_limit_is_read_and_one_byte_more_is_not() {
    let text: String = (0..40_000).map(|n| format!("{n:05}")).collect();
    let (response, _site) = response_to(Reply::text(200, &text)).await;
    assert!(response.bytes(200_000).await.unwrap() == text);
    let (response, _site) = response_to(Reply::text(200, &text)).await;
    assert_eq!(
        response.bytes(199_999).await.unwrap_err().code(),
        Code::MessageTooLarge
    );
}

#[tokio::test(start_paused = true)]
async fn a_body_without_end_is_stopped_while_reading_and_the_limit_is_named() {
    let (response, _site) = response_to(Reply::text(200, "").then_endless("x")).await;
    let error = response.bytes(1 << 20).await.unwrap_err();
    assert_eq!(
        (error.code(), error.message()),
        (
            Code::MessageTooLarge,
            "the reply is over the limit of 1 MiB"
        )
    );
}

#[tokio::test(start_paused = true)]
async fn a_body_that_is_cut_short_is_an_error_unless_the_close_is_its_end() {
    let table = [
        ("Content-Length: 9\r\n\r\nabc", Err(Code::ConnectionLost)),
        (
            "Transfer-Encoding: chunked\r\n\r\n3\r\nabc\r\n",
            Err(Code::ConnectionLost),
        ),
        ("Connection: close\r\n\r\nabc", Ok("abc".into())),
    ];
    for (rest, expected) in table {
        let world = World::new();
        let (mut listener, client) = (world.listen(PUBLIC, 80), world.client());
        let serve =
            async { drop(answer(&mut listener, &format!("HTTP/1.1 200 OK\r\n{rest}")).await) };
        let (response, ()) = tokio::join!(client.send(get(SERVER)), serve);
        assert_eq!(
            response
                .unwrap()
                .bytes(100)
                .await
                .map_err(|error| error.code()),
            expected,
            "{rest}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn an_excerpt_is_one_short_line_with_no_secret_or_escape() {
    let (response, _site) =
        response_to(Reply::text(500, "bad\ntoken s3cret-value \x1b[2J").then_endless(" and on"))
            .await;
    let excerpt = response.excerpt(&["s3cret-value"]).await;
    assert!(
        excerpt.starts_with("bad token [redacted] \u{fffd}[2J and on"),
        "{excerpt}"
    );
    assert_eq!(excerpt.chars().count(), 300);
}

#[tokio::test(start_paused = true)]
async fn an_excerpt_of_a_stalled_body_comes_anyway_and_hides_half_a_secret() {
    let (response, _site) = response_to(Reply::text(500, "bad token s3cret-va").then_stall()).await;
    assert_eq!(response.excerpt(&["s3cret-value"]).await, "bad token");
}
