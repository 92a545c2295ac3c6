import java.util.ArrayDeque;
import java.util.HashMap;
import java.util.Map;
import java.util.Queue;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Executor;
import org.apache.camel.component.kafka.consumer.KafkaManualCommit;

/**
 * Keyed parallelism within one partition. An offset is committed only once its record and all
 * before it are delivered. Any free worker takes any subject's next delivery, so none waits for a
 * batch to end or behind another subject. Only the consumer's thread calls this class.
 */
final class Lanes {
    private static final int WINDOW = 2_000;
    private static final long COMMIT_NANOS = 1_000_000_000;
    private static final CompletableFuture<Void> NOTHING = CompletableFuture.completedFuture(null);

    private record Delivery(String subject, CompletableFuture<Void> done, KafkaManualCommit offset) {}

    private final Executor workers;
    private final Queue<Delivery> window = new ArrayDeque<>();
    private final Map<String, CompletableFuture<Void>> lastOfSubject = new HashMap<>();
    private long committedAt = System.nanoTime();

    Lanes(Executor workers) {
        this.workers = workers;
    }

    void add(String subject, Runnable deliver, KafkaManualCommit offset) {
        var done = lastOfSubject.getOrDefault(subject, NOTHING).thenRunAsync(deliver, workers);
        if (subject != null) {
            lastOfSubject.put(subject, done);
        }
        window.add(new Delivery(subject, done, offset));
        if (window.size() >= WINDOW) { // one wake-up for half a window, not one for each record
            var older = window.stream().limit(WINDOW / 2).map(Delivery::done);
            CompletableFuture.allOf(older.toArray(CompletableFuture[]::new)).join();
        }
        settle();
    }

    private void settle() {
        Delivery newest = null;
        while (!window.isEmpty() && window.peek().done().isDone()) {
            window.peek().done().join(); // throws if it failed, so that no commit passes it
            newest = window.remove();
            lastOfSubject.remove(newest.subject(), newest.done());
        }
        if (newest != null && System.nanoTime() - committedAt > COMMIT_NANOS) {
            newest.offset().commit();
            committedAt = System.nanoTime();
        }
    }
}
