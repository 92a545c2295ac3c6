package peer;

import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ArrayBlockingQueue;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.TimeUnit;
import org.apache.hc.client5.http.impl.classic.CloseableHttpClient;
import org.apache.hc.client5.http.impl.classic.HttpClients;
import org.apache.hc.client5.http.impl.io.PoolingHttpClientConnectionManagerBuilder;
import org.apache.hc.core5.io.CloseMode;
import org.apache.kafka.common.config.AbstractConfig;
import org.apache.kafka.connect.errors.ConnectException;
import org.apache.kafka.connect.source.SourceRecord;
import org.apache.kafka.connect.source.SourceTask;

/**
 * A poll hands over whole pages, so a transaction never parts a page from its cursor.
 *
 * <p>Each feed reads ahead on a thread of its own, and a poll takes every page that is ready. So
 * even with a transaction per poll, pages that arrive during one commit share the next.
 */
public final class FeedTask extends SourceTask {
  private static final int PAGES_AHEAD = 128;
  private static final int POLL_MS = 10; // an interval's commit waits for `poll` to return

  private final BlockingQueue<List<SourceRecord>> pages = new ArrayBlockingQueue<>(PAGES_AHEAD);
  private final ExecutorService readers = Executors.newCachedThreadPool();
  private CloseableHttpClient http;
  private volatile Exception failure;

  @Override
  public void start(Map<String, String> settings) {
    var config = new AbstractConfig(FeedConnector.CONFIG, settings, false);
    var feeds = config.getList("feeds").stream().map(each -> new Feed(each, config)).toList();
    http =
        HttpClients.createMinimal(
            PoolingHttpClientConnectionManagerBuilder.create()
                .setMaxConnTotal(feeds.size())
                .setMaxConnPerRoute(feeds.size())
                .build());
    var identities = feeds.stream().map(feed -> feed.identity).toList();
    var stored = context.offsetStorageReader().offsets(identities);
    for (Feed feed : feeds) {
      feed.resume(stored.get(feed.identity));
      readers.execute(() -> follow(feed));
    }
  }

  private void follow(Feed feed) {
    try {
      while (true) {
        pages.put(feed.nextPage(http));
      }
    } catch (Exception error) {
      failure = error;
    }
  }

  @Override
  public List<SourceRecord> poll() throws InterruptedException {
    if (failure != null && !readers.isShutdown()) {
      throw new ConnectException("a feed could not be read", failure);
    }
    var records = pages.poll(POLL_MS, TimeUnit.MILLISECONDS);
    if (records != null) {
      var more = new ArrayList<List<SourceRecord>>();
      pages.drainTo(more);
      more.forEach(records::addAll);
    }
    return records;
  }

  @Override
  public void stop() {
    readers.shutdownNow();
    if (http != null) {
      http.close(CloseMode.IMMEDIATE);
    }
  }

  @Override
  public String version() {
    return FeedConnector.VERSION;
  }
}
