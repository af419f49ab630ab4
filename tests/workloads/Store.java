import jakarta.servlet.http.HttpServlet;
import jakarta.servlet.http.HttpServletRequest;
import jakarta.servlet.http.HttpServletResponse;
import java.io.IOException;
import java.math.BigDecimal;
import java.util.Comparator;
import java.util.stream.Collectors;
import java.util.stream.IntStream;
import org.apache.catalina.startup.Tomcat;

/** A list of prices under Tomcat, for scripts/bench-java. It prints its address. */
public class Store extends HttpServlet {
    private static final long serialVersionUID = 1;

    record Item(String name, BigDecimal price) {}

    @Override
    protected void doGet(HttpServletRequest request, HttpServletResponse response) throws IOException {
        String kind = request.getParameter("kind");
        response.setContentType("text/html");
        response.getWriter().print(IntStream.range(0, 100)
                .mapToObj(number -> new Item(kind + " no. " + number, BigDecimal.valueOf(number * 7919 % 1000, 2)))
                .sorted(Comparator.comparing(Item::price))
                .map(item -> String.format("<li>%s: %.2f</li>", item.name().replaceAll("\\s+", "&nbsp;"), item.price()))
                .collect(Collectors.joining("\n")));
    }

    public static void main(String[] arguments) throws Exception {
        Tomcat tomcat = new Tomcat();
        tomcat.setPort(0);
        tomcat.getConnector().setProperty("address", "127.0.0.1");
        Tomcat.addServlet(tomcat.addContext("", null), "store", new Store()).addMapping("/");
        tomcat.start();
        System.out.println("http://127.0.0.1:" + tomcat.getConnector().getLocalPort() + "/?kind=tea");
        tomcat.getServer().await();
    }
}
