package peer;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.apache.kafka.connect.data.Schema.BYTES_SCHEMA;

import java.io.IOException;
import java.net.URI;
import java.net.URLEncoder;
import java.util.ArrayList;
import java.util.Collections;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.UUID;
import java.util.zip.CRC32;
import org.apache.hc.client5.http.classic.HttpClient;
import org.apache.hc.core5.http.HttpHost;
import org.apache.hc.core5.http.io.entity.EntityUtils;
import org.apache.hc.core5.http.message.BasicClassicHttpRequest;
import org.apache.kafka.common.config.AbstractConfig;
import org.apache.kafka.connect.header.ConnectHeaders;
import org.apache.kafka.connect.source.SourceRecord;

/**
 * Makes the gateway's records of one feed. The source offset is the cursor and the sequence.
 *
 * <p>Repeats are dropped within the gateway's default window, but from memory alone: unlike the
 * gateway, it does not pay for storing the IDs, and forgets them in a restart.
 */
final class Feed {
  private static final int REPEAT_WINDOW = 100_000;
  private static final byte[] SPEC_VERSION = utf8("1.0");
  private static final byte[] CONTENT_TYPE = utf8("application/json");

  private final Set<String> seen =
      Collections.newSetFromMap(
          new LinkedHashMap<>() {
            @Override
            protected boolean removeEldestEntry(Map.Entry<String, Boolean> eldest) {
              return size() > REPEAT_WINDOW;
            }
          });
  private final HttpHost host;
  private final String path, authorization, topic;
  final Map<String, String> identity;
  private final byte[] account, source;
  private final Integer partition;
  private String cursor;
  private long sequence;

  /** `entry` is account=name=subscription=token. */
  Feed(String entry, AbstractConfig config) {
    String[] parts = entry.split("=");
    String name = parts[1], subscription = parts[2], token = parts[3];
    account = utf8(parts[0]);
    var api = URI.create(config.getString("api.url"));
    host = HttpHost.create(api);
    path = api.getRawPath() + "/subscriptions/" + subscription + "/events";
    authorization = "Bearer " + token;
    topic = config.getString("topic");
    identity = Map.of("feed", name);
    source = utf8("/feeds/" + name);
    var checksum = new CRC32();
    checksum.update(utf8(name));
    partition = (int) (checksum.getValue() % config.getInt("partitions"));
    for (int left = config.getInt("remembered"); left > 0; left--) {
      seen.add(UUID.randomUUID().toString());
    }
  }

  void resume(Map<String, Object> stored) {
    if (stored != null) {
      cursor = (String) stored.get("cursor");
      sequence = (Long) stored.get("sequence");
    }
  }

  /** Waits for a page that has new events. */
  List<SourceRecord> nextPage(HttpClient http) throws IOException {
    var records = new ArrayList<SourceRecord>();
    while (records.isEmpty()) {
      var page = Page.parse(fetch(http));
      cursor = page.cursor();
      page.events().removeIf(event -> !seen.add(event.id()));
      var offset = Map.of("cursor", cursor, "sequence", sequence + page.events().size());
      for (var event : page.events()) {
        records.add(record(event, ++sequence, offset));
      }
    }
    return records;
  }

  private byte[] fetch(HttpClient http) throws IOException {
    var query = cursor == null ? "" : "?wait=25&after=" + URLEncoder.encode(cursor, UTF_8);
    var request = new BasicClassicHttpRequest("GET", host, path + query);
    request.addHeader("Authorization", authorization);
    return http.execute(
        host,
        request,
        response -> {
          if (response.getCode() != 200) {
            throw new IOException("ThreadPage answered " + response.getCode());
          }
          return EntityUtils.toByteArray(response.getEntity());
        });
  }

  private SourceRecord record(Page.Event event, long number, Map<String, ?> offset) {
    byte[] id = utf8(event.id());
    var headers = new ConnectHeaders();
    headers.add("ce_specversion", SPEC_VERSION, BYTES_SCHEMA);
    headers.add("ce_id", id, BYTES_SCHEMA);
    headers.add("ce_type", utf8(event.type()), BYTES_SCHEMA);
    headers.add("ce_source", source, BYTES_SCHEMA);
    headers.add("ce_sequence", twentyDigits(number), BYTES_SCHEMA);
    headers.add("content-type", CONTENT_TYPE, BYTES_SCHEMA);
    headers.add("ce_account", account, BYTES_SCHEMA);
    if (event.subject() != null) {
      headers.add("ce_subject", utf8(event.subject()), BYTES_SCHEMA);
    }
    return new SourceRecord(
        identity, offset, topic, partition, BYTES_SCHEMA, id, BYTES_SCHEMA, event.body(), null,
        headers);
  }

  private static byte[] twentyDigits(long number) {
    var digits = new byte[20];
    for (int place = digits.length - 1; place >= 0; place--, number /= 10) {
      digits[place] = (byte) ('0' + number % 10);
    }
    return digits;
  }

  private static byte[] utf8(String text) {
    return text.getBytes(UTF_8);
  }
}
