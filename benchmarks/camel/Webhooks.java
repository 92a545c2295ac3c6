import static java.nio.charset.StandardCharsets.UTF_8;
import static java.util.concurrent.TimeUnit.SECONDS;

import com.sun.net.httpserver.HttpServer;
import java.io.IOException;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.nio.file.Files;
import java.nio.file.Path;
import java.security.GeneralSecurityException;
import java.util.Base64;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.ThreadPoolExecutor;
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
import org.apache.hc.client5.http.config.ConnectionConfig;
import org.apache.hc.client5.http.impl.io.PoolingHttpClientConnectionManagerBuilder;
import org.apache.hc.core5.pool.PoolConcurrencyPolicy;
import org.apache.hc.core5.util.TimeValue;

/** One topic to signed webhooks: at least once, and in order within a subject. */
public final class Webhooks extends RouteBuilder {
    private static final String HMAC = "HmacSHA256";
    private static final int MOST_WORKERS = 4_096;
    private static final Map<String, String> HEADERS = Map.of( // in Kafka, and in HTTP
            "ce_specversion", "ce-specversion",
            "ce_id", "ce-id",
            "ce_type", "ce-type",
            "ce_source", "ce-source",
            "ce_account", "ce-account",
            "ce_subject", "ce-subject",
            "ce_sequence", "ce-sequence",
            "content-type", "Content-Type");

    private final byte[] key = Base64.getDecoder().decode(System.getProperty("key"));
    private final ThreadLocal<Mac> macs = ThreadLocal.withInitial(this::keyedMac);
    private final ThreadPoolExecutor workers = new ThreadPoolExecutor(
            Integer.getInteger("concurrency"), MOST_WORKERS, 0, SECONDS, new LinkedBlockingQueue<>());
    private final String topic;
    private final Map<String, String> urls; // by the events' source

    private Webhooks(String topic, Map<String, String> urls) {
        this.topic = topic;
        this.urls = urls;
    }

    /** Each line of the file `routes` holds a topic, a source of events in it, and its URL. */
    public static void main(String[] arguments) throws Exception {
        var routes = new HashMap<String, Map<String, String>>();
        for (String line : Files.readAllLines(Path.of(System.getProperty("routes")))) {
            String[] parts = line.split(" ");
            routes.computeIfAbsent(parts[0], topic -> new HashMap<>()).put(parts[1], parts[2]);
        }
        Main main = new Main();
        main.configure().withStreamCachingEnabled(false);
        main.bind("http", tunedClient());
        main.bind("https", tunedClient());
        var all = routes.keySet().stream().map(topic -> new Webhooks(topic, routes.get(topic))).toList();
        all.forEach(main.configure()::addRoutesBuilder);
        takeSettings(all);
        main.run();
    }

    /** `PUT /16` sets every route's concurrency, so that one warm JVM can try each setting. */
    private static void takeSettings(List<Webhooks> routes) throws IOException {
        var address = new InetSocketAddress(InetAddress.getLoopbackAddress(), Integer.getInteger("port"));
        HttpServer server = HttpServer.create(address, 0);
        server.createContext("/", request -> {
            int concurrency = Integer.parseInt(request.getRequestURI().getPath().substring(1));
            routes.forEach(route -> route.workers.setCorePoolSize(concurrency));
            request.sendResponseHeaders(204, -1);
            request.close();
        });
        server.start();
    }

    @Override
    public void configure() {
        Lanes lanes = new Lanes(workers);
        ProducerTemplate template = getContext().createProducerTemplate();
        Endpoint post = getContext().getEndpoint("direct:" + topic);

        from(post)
                .errorHandler(defaultErrorHandler().maximumRedeliveries(-1).onRedelivery(this::sign))
                .process(this::sign)
                .to(urls.values().iterator().next() + "?httpMethod=POST&ignoreResponseBody=true");

        // With no commit factory named, Camel commits nothing by itself, as Lanes needs.
        from("kafka:" + topic + "?" + String.join("&", List.of(
                        "brokers={{brokers}}",
                        "groupId=" + topic,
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
    private static HttpComponent tunedClient() {
        HttpComponent http = new HttpComponent();
        http.setClientConnectionManager(PoolingHttpClientConnectionManagerBuilder.create()
                .setPoolConcurrencyPolicy(PoolConcurrencyPolicy.LAX) // no lock across customers
                .setMaxConnPerRoute(MOST_WORKERS)
                .setDefaultConnectionConfig(ConnectionConfig.custom()
                        .setValidateAfterInactivity(TimeValue.NEG_ONE_MILLISECOND) // never
                        .build())
                .build());
        http.setAuthCachingDisabled(true);
        http.setAutomaticRetriesDisabled(true);
        http.setConnectionStateDisabled(true);
        http.setContentCompressionDisabled(true);
        http.setCookieManagementDisabled(true);
        http.setRedirectHandlingDisabled(true);
        http.setCopyHeaders(false);
        http.setSkipResponseHeaders(true);
        return http;
    }

    private Exchange requestOf(Message record, Endpoint post) {
        Exchange request = post.createExchange();
        request.getIn().setBody(record.getBody());
        HEADERS.forEach((inKafka, inHttp) -> {
            if (record.getHeader(inKafka) instanceof byte[] value) {
                request.getIn().setHeader(inHttp, new String(value, UTF_8));
            }
        });
        if (urls.size() > 1) { // one producer for all customers, and no endpoint for each
            String source = request.getIn().getHeader("ce-source", String.class);
            request.getIn().setHeader(Exchange.HTTP_URI, urls.get(source));
        }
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
