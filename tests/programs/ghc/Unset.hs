-- Keeps a word that was never set through some collections, and then acts on it.
import Control.Concurrent
import Control.Monad
import Data.IORef
import qualified Data.Map as Map
import Foreign
import System.Environment
import System.Mem

main :: IO ()
main = do
  [mode] <- getArgs
  cell <- mallocBytes 16 :: IO (Ptr Word64)
  poke cell 1
  when (mode == "set") $ pokeElemOff cell 1 2
  box <- newIORef =<< peekElemOff cell 1
  free cell
  done <- newEmptyMVar
  _ <- forkIO $ putMVar done $! Map.size (Map.fromList [(k, show k) | k <- [1 .. 20000 :: Int]])
  print =<< takeMVar done
  performGC
  value <- readIORef box
  when (value == 42) $ putStrLn "the answer"
