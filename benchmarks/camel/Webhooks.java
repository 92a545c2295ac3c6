import static java.nio.charset.StandardCharsets.UTF_8;

import java.security.GeneralSecurityException;
import java.util.Base64;
import java.util.List;
import java.util.Map;
import javax.crypto.Mac;
import javax.crypto.spec.SecretKeySpec;
import org.apache.camel.Endpoint;
import org.apache.camel.Exchange;
import org.apache.camel.Message;
import org.apache.camel.ProducerTemplate;
import org.apache.camel.builder.RouteBuilder;
import org.apache.camel.component.http.HttpComponent;
import org.apache.camel.component.kafka.KafkaConstants;
import org.apache.camel.component.kafka.consumer.KafkaManualCommit;
import org.apache.camel.main.Main;

/** Kafka to signed webhooks: at least once, and in order within a subject. */
public final class Webhooks extends RouteBuilder {
    private static final String HMAC = "HmacSHA256";
    private static final Map<String, String> HEADERS = Map.of( // in Kafka, and in HTTP
            "ce_specversion", "ce-specversion",
            "ce_id", "ce-id",
            "ce_type", "ce-type",
            "ce_source", "ce-source",
            "ce_subject", "ce-subject",
            "ce_sequence", "ce-sequence",
            "content-type", "Content-Type");

    private final int concurrency = Integer.getInteger("concurrency");
    private final byte[] key = Base64.getDecoder().decode(System.getProperty("key"));
    private final ThreadLocal<Mac> macs = ThreadLocal.withInitial(this::keyedMac);

    public static void main(String[] arguments) throws Exception {
        Main main = new Main();
        main.configure().withStreamCachingEnabled(false).addRoutesBuilder(new Webhooks());
        main.run();
    }

    @Override
    public void configure() {
        tune(getContext().getComponent("http", HttpComponent.class));
        Lanes lanes = new Lanes(concurrency);
        ProducerTemplate template = getContext().createProducerTemplate();
        Endpoint post = getContext().getEndpoint("direct:post");

        from(post)
                .errorHandler(defaultErrorHandler().maximumRedeliveries(-1).onRedelivery(this::sign))
                .process(this::sign)
                .to("{{url}}?httpMethod=POST&ignoreResponseBody=true");

        // With no commit factory named, Camel commits nothing by itself, as Lanes needs.
        from("kafka:{{topic}}?" + String.join("&", List.of(
                        "brokers={{brokers}}",
                        "groupId={{topic}}",
                        "isolationLevel=read_committed",
                        "autoOffsetReset=earliest",
                        "autoCommitEnable=false",
                        "allowManualCommit=true",
                        "valueDeserializer=org.apache.kafka.common.serialization.ByteArrayDeserializer")))
                .process(exchange -> {
                    Message record = exchange.getIn();
                    Exchange request = requestOf(record, post);
                    lanes.add(
                            request.getIn().getHeader("ce-subject", String.class),
                            () -> deliver(template, post, request),
                            record.getHeader(KafkaConstants.MANUAL_COMMIT, KafkaManualCommit.class));
                });
    }

    /** A kept-alive connection for each worker, and none of what a webhook does not need. */
    private void tune(HttpComponent http) {
        http.setConnectionsPerRoute(concurrency);
        http.setMaxTotalConnections(concurrency);
        http.setAuthCachingDisabled(true);
        http.setAutomaticRetriesDisabled(true);
        http.setConnectionStateDisabled(true);
        http.setContentCompressionDisabled(true);
        http.setCookieManagementDisabled(true);
        http.setRedirectHandlingDisabled(true);
        http.setCopyHeaders(false);
        http.setSkipResponseHeaders(true);
    }

    private static Exchange requestOf(Message record, Endpoint post) {
        Exchange request = post.createExchange();
        request.getIn().setBody(record.getBody());
        HEADERS.forEach((inKafka, inHttp) -> {
            if (record.getHeader(inKafka) instanceof byte[] value) {
                request.getIn().setHeader(inHttp, new String(value, UTF_8));
            }
        });
        return request;
    }

    private static void deliver(ProducerTemplate template, Endpoint post, Exchange request) {
        if (template.send(post, request).isFailed()) { // retries end only at shutdown
            throw new IllegalStateException("not delivered", request.getException());
        }
    }

    /** As Standard Webhooks has it. */
    private void sign(Exchange exchange) {
        Message request = exchange.getIn();
        String id = request.getHeader("ce-id", String.class);
        String timestamp = Long.toString(System.currentTimeMillis() / 1000);
        Mac mac = macs.get();
        mac.update((id + "." + timestamp + ".").getBytes(UTF_8));
        byte[] signature = mac.doFinal(request.getBody(byte[].class));
        request.setHeader("webhook-id", id);
        request.setHeader("webhook-timestamp", timestamp);
        request.setHeader("webhook-signature", "v1," + Base64.getEncoder().encodeToString(signature));
    }

    private Mac keyedMac() {
        try {
            Mac mac = Mac.getInstance(HMAC);
            mac.init(new SecretKeySpec(key, HMAC));
            return mac;
        } catch (GeneralSecurityException error) {
            throw new IllegalStateException(error);
        }
    }
}
