import static java.nio.charset.StandardCharsets.UTF_8;

import java.net.URI;
import java.net.URLDecoder;
import java.security.GeneralSecurityException;
import java.security.MessageDigest;
import java.util.Base64;
import java.util.HexFormat;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.TreeMap;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.stream.Collectors;
import javax.crypto.Mac;
import javax.crypto.spec.SecretKeySpec;
import javax.security.auth.callback.Callback;
import javax.security.auth.callback.UnsupportedCallbackException;
import javax.security.auth.login.AppConfigurationEntry;
import org.apache.kafka.common.errors.SaslAuthenticationException;
import org.apache.kafka.common.security.auth.AuthenticateCallbackHandler;
import org.apache.kafka.common.security.oauthbearer.OAuthBearerToken;
import org.apache.kafka.common.security.oauthbearer.OAuthBearerValidatorCallback;

/**
 * Imitates Amazon MSK's IAM login: the token is a URL, signed with AWS Signature Version 4.
 * Every second login with the key BUSY is turned away, as MSK does when too many come at once.
 */
public class IamLogin implements AuthenticateCallbackHandler {
    private static final AtomicInteger BUSY_LOGINS = new AtomicInteger();
    private Map<String, ?> options;

    record Token(String value, String principalName, long lifetimeMs, Set<String> scope,
                 Long startTimeMs) implements OAuthBearerToken {}

    @Override
    public void configure(Map<String, ?> configs, String name, List<AppConfigurationEntry> jaas) {
        options = jaas.get(0).getOptions();
    }

    @Override
    public void handle(Callback[] callbacks) throws UnsupportedCallbackException {
        if (!(callbacks[0] instanceof OAuthBearerValidatorCallback login)) {
            throw new UnsupportedCallbackException(callbacks[0]);
        }
        URI url = URI.create(new String(Base64.getUrlDecoder().decode(login.tokenValue()), UTF_8));
        Map<String, String> query = new TreeMap<>();
        for (String pair : url.getRawQuery().split("&")) {
            query.put(pair.split("=")[0], pair.split("=")[1]);
        }
        if (query.get("X-Amz-Credential").startsWith("BUSY")
                && BUSY_LOGINS.getAndIncrement() % 2 == 0) {
            throw new SaslAuthenticationException("[id]: Too many connects");
        }
        String given = query.remove("X-Amz-Signature");
        query.remove("User-Agent");
        if (!query.get("Action").equals("kafka-cluster%3AConnect") || !given.equals(sign(query))) {
            throw new SaslAuthenticationException("[id]: Access denied");
        }
        long expires = System.currentTimeMillis() + 1000 * Long.parseLong(query.get("X-Amz-Expires"));
        String principal = (String) options.get("principal");
        login.token(new Token(login.tokenValue(), principal, expires, Set.of(), null));
    }

    private String sign(Map<String, String> query) {
        String region = (String) options.get("region");
        String time = URLDecoder.decode(query.get("X-Amz-Date"), UTF_8);
        List<String> scope = List.of(time.substring(0, 8), region, "kafka-cluster", "aws4_request");
        String pairs = query.entrySet().stream().map(String::valueOf).collect(Collectors.joining("&"));
        try {
            String host = "host:kafka." + region + ".amazonaws.com\n";
            String request = String.join("\n", "GET", "/", pairs, host, "host", digest(""));
            byte[] key = ("AWS4" + options.get("secret")).getBytes(UTF_8);
            for (String part : scope) {
                key = hmac(key, part);
            }
            String signed =
                String.join("\n", "AWS4-HMAC-SHA256", time, String.join("/", scope), digest(request));
            return HexFormat.of().formatHex(hmac(key, signed));
        } catch (GeneralSecurityException error) {
            throw new IllegalStateException(error);
        }
    }

    private static String digest(String text) throws GeneralSecurityException {
        return HexFormat.of().formatHex(
            MessageDigest.getInstance("SHA-256").digest(text.getBytes(UTF_8)));
    }

    private static byte[] hmac(byte[] key, String text) throws GeneralSecurityException {
        Mac mac = Mac.getInstance("HmacSHA256");
        mac.init(new SecretKeySpec(key, "HmacSHA256"));
        return mac.doFinal(text.getBytes(UTF_8));
    }

    @Override
    public void close() {}
}
